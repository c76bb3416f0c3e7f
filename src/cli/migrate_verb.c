/* The verb that takes one machine into a cluster. */
#include <ctype.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/migration.h"
#include "cli/output.h"
#include "cluster/identity.h"
#include "config/keyfile.h"
#include "config/service.h"
#include "daemon/listeners.h"
#include "objects/bucket.h"

#define POLL_MS 250
#define NOTICE_MS 15000

/* Each is the setting of that name. */
static const struct flag node_flags[] = {
    {"database", 0, "URL", "an empty PostgreSQL database: postgres://USER@HOST/NAME"},
    {"object-store", 0, "URL", "the S3 bucket: s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]"},
    {"object-store-credentials", 0, "FILE", "the bucket's keys, if not in the AWS_ variables"},
    {"node-listen", 0, "HOST:PORT", "where this node listens for the others"},
    {"node-address", 0, "HOST:PORT", "where the others reach it, if that differs"},
    {"node-name", 0, "NAME", "what this node is called, if not by the host's name"},
    {"region", 0, "REGION", "this node's region"},
    {0},
};

static const char *text_of_setting(const struct settings *settings, const char *key)
{
    const struct setting *it = setting_table;
    while (!text_equal(it->key, key))
        it++;
    return (const char *)settings + it->offset;
}

/* NULL if the setting's variable is unset or empty. */
static const char *variable_of(const char *key)
{
    auto_buf name = {0};
    buf_printf(&name, "SANDLOT_%s", key);
    for (char *c = name.data; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    const char *value = getenv(name.data);
    return value && *value ? value : NULL;
}

static int apply_flags(const struct args *args, struct settings *settings, struct error *err)
{
    for (const struct flag *it = node_flags; it->name; it++) {
        const char *given = args_value(args, it->name), *variable = variable_of(it->name);
        if (given && settings_set(settings, it->name, given, err) < 0)
            return fail_usage(err, "--%s", err->message);
        /* The daemon would go by the variable, and not by the file. */
        if (given && variable && !text_equal(given, variable))
            return fail_usage(err, "--%s differs from its SANDLOT_ variable; unset that", it->name);
        if (strpbrk(text_of_setting(settings, it->name), "\"\r\n"))
            return fail_usage(err, "--%s can have no \" or line break", it->name);
    }
    if (!*settings->database || !*settings->object_store || !*settings->node_listen)
        return fail_usage(err, "migrate needs --database, --object-store and --node-listen");
    return settings_check(settings, err);
}

static int note_value(const char *key, const char *value, void *values, struct error *err)
{
    json_object_set_new(values, key, json_string(value));
    return 0;
}

/* Only adds lines, which override those before them. */
static int save_settings(const struct home *home, const struct args *args,
                         const struct settings *settings, struct error *err)
{
    auto_free char *linked = realpath(HOME_CONFIG(home), NULL);
    const char *path = linked ? linked : HOME_CONFIG(home);
    auto_buf text = {0};
    auto_json *saved = json_object();
    if (file_read(path, MIB, &text) < 0 && errno != ENOENT)
        return fail_internal(err, "read %s: %m", path);
    if (keyfile_parse(path, buf_bytes(&text), note_value, saved, err) < 0)
        return -1;
    if (text.len > 0 && text.data[text.len - 1] != '\n')
        buf_add_text(&text, "\n");
    size_t before = text.len;
    for (const struct flag *it = node_flags; it->name; it++) {
        const char *value = text_of_setting(settings, it->name);
        bool is_given = args_value(args, it->name) || variable_of(it->name);
        if (is_given && !text_equal(value, json_text_at(saved, it->name)))
            buf_printf(&text, "%s = \"%s\"\n", it->name, value);
    }
    if (text.len == before)
        return 0;
    if (file_replace(path, buf_bytes(&text), 0600) < 0)
        return fail_internal(err, "write %s: %m", path);
    log_line("wrote the cluster's settings to %s", path);
    return 0;
}

static int check_bucket(const struct settings *settings, struct error *err)
{
    struct bucket_options options = {settings->object_store, settings->object_store_credentials,
                                     settings->extra_ca, "check"};
    auto_bucket bucket = bucket_open(&options, err);
    return bucket ? bucket_check(bucket, err) : -1;
}

static int check_can_listen(const struct settings *settings, struct error *err)
{
    auto_fd listener = listen_for_nodes(settings, (char[TCP_ADDRESS_SIZE]){0}, err);
    return MIN(listener, 0);
}

/* Returns the cluster's store. */
static struct store *become_node(const struct home *home, const struct args *args,
                                 const struct settings *settings, struct error *err)
{
    auto_fd lock = home_lock_daemon(home, err);
    if (lock < 0 || check_can_listen(settings, err) < 0 || check_bucket(settings, err) < 0)
        return NULL;
    CLEANUP(store_close) struct store *shared = store_open(settings->database, err);
    if (!shared || migration_copy(home, settings, shared, err) < 0 ||
        save_settings(home, args, settings, err) < 0 || migration_finish(home, err) < 0)
        return NULL;
    if (!*settings->object_store_credentials)
        log_line("the daemon needs the AWS_ variables at each start, or object-store-credentials");
    return TAKE(shared);
}

/* Returns the regions that things are in, but no node is. */
static json_t *find_other_regions(struct store *shared, struct error *err)
{
    static const struct db_column column = {"region", DB_LONG_TEXT, 0, sizeof(char *)};
    static const struct db_table used = {
        "(SELECT region FROM sandboxes UNION SELECT region FROM snapshots WHERE status = 'created'"
        " UNION SELECT region FROM drives UNION SELECT default_region FROM projects) AS used",
        sizeof(char *), &column, 1};
    auto_rows rows = {0};
    auto_db db = store_read(shared);
    if (db_list(db, &used,
                "WHERE region <> '' AND region NOT IN (SELECT region FROM nodes) ORDER BY region",
                DB_NO_ARGS, &rows, err) < 0)
        return NULL;
    json_t *regions = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(regions, json_string(*(char **)db_rows_at(&rows, i)));
    return regions;
}

/* A damaged layer is never uploaded, and nor are those above it. */
static int check_can_progress(struct store *shared, const json_t *node, struct error *err)
{
    static const char stuck[] =
        "WITH RECURSIVE stuck (id) AS"
        " (SELECT id FROM layers WHERE node_id = $1 AND object = '' AND damage <> ''"
        " UNION SELECT layers.id FROM layers JOIN stuck ON parent_id = stuck.id)"
        " SELECT COUNT(*) FROM stuck";
    int64_t count;
    auto_db db = store_read(shared);
    if (db_number(db, stuck, DB_ARGS(DB_TEXT(json_text_at(node, "id"))), &count, err) < 0)
        return -1;
    if (count < json_int_at(node, "unsafeFiles"))
        return 0;
    return fail(err, 409, "conflict", "some are damaged, and `sandlot fsck` names them");
}

static json_t *get_own_node(struct client *client, struct error *err)
{
    auto_json *reply = client_call(client, "GET", "/sandlot/v1/nodes", NULL, err);
    size_t i;
    json_t *node;
    json_array_foreach (json_object_get(reply, "nodes"), i, node)
        if (json_is_true(json_object_get(node, "self")))
            return json_incref(node);
    if (reply)
        error_set(err, 500, "internal", "the daemon is not among the cluster's nodes");
    return NULL;
}

static json_t *await_uploads(struct client *client, struct store *shared, struct error *err)
{
    for (int64_t notice_at = 0;; sleep_ms(POLL_MS)) {
        auto_json *node = get_own_node(client, err);
        if (!node || json_int_at(node, "unsafeFiles") == 0)
            return TAKE(node);
        if (check_can_progress(shared, node, err) < 0)
            return NULL;
        if (monotonic_ms() < notice_at)
            continue;
        auto_buf size = {0};
        format_bytes(json_int_at(node, "unsafeBytes"), &size);
        log_line("files left to upload: %" PRId64 " (%s)%s", json_int_at(node, "unsafeFiles"),
                 size.data, notice_at ? "; the daemon's log names any that fail" : "");
        notice_at = deadline_in(NOTICE_MS);
    }
}

static int start_node(const struct home *home, struct client *ret, struct error *err)
{
    auto_buf output = {0};
    const char *const start[] = {"systemctl", "start", "--no-block", SERVICE_DAEMON_UNIT, NULL};
    if ((home->is_run_by_init && process_run(start, &output, err) < 0) ||
        connect_daemon(home, ret, err) < 0)
        return -1;
    return client_read_token(ret, HOME_ADMIN_TOKEN(home), err);
}

static int report(const struct args *args, json_t *node, struct store *shared, struct error *err)
{
    static const struct column columns[] = {
        {"node", "node.name"},
        {"id", "node.id"},
        {"region", "node.region"},
        {"address", "node.address"},
        {0},
    };
    auto_json *regions = find_other_regions(shared, err);
    if (!regions)
        return -1;
    auto_json *summary = JSON("{sO sO}", "node", node, "regionsWithoutNode", regions);
    print_report(args, summary, columns);
    for (size_t i = 0; i < json_array_size(regions); i++)
        log_line("warning: what is in the region %s cannot start until a node is there",
                 json_string_value(json_array_get(regions, i)));
    return 0;
}

static int migrate(const struct home *home, const struct args *args, struct error *err)
{
    struct settings before;
    if (settings_load(home, &before, err) < 0)
        return -1;
    struct settings settings = before;
    if (apply_flags(args, &settings, err) < 0)
        return -1;
    bool is_node = !migration_is_due(home);
    if (is_node && !file_exists(HOME_CLUSTER_ID(home)))
        return fail_input(err, "%s has no store to migrate; a new node needs only the settings",
                          home->state);
    if (is_node && *before.object_store && !text_equal(before.object_store, settings.object_store))
        return fail(err, 409, "conflict", "this home is a node already, with another object-store");

    umask(077);
    bool only_waits = is_node && text_equal(before.database, settings.database) &&
                      home_find_daemon(home, &(struct daemon_address){0});
    CLEANUP(store_close)
    struct store *shared = only_waits ? store_inspect(settings.database, err)
                                      : become_node(home, args, &settings, err);
    auto_client client = {0};
    if (!shared || start_node(home, &client, err) < 0)
        return -1;
    auto_json *node = await_uploads(&client, shared, err);
    if (!node)
        return fail_context(err, "this machine is a node now, but not all files are uploaded");
    return report(args, node, shared, err);
}

const struct verb verb_migrate = {
    .name = "migrate",
    .summary = "Make this machine, with all that it holds, the first node of a cluster",
    .details = "Run `sandlot shutdown` first. This copies the store to the database, saves the\n"
               "settings, starts the daemon, and waits until the bucket has every disk. Run it\n"
               "again if it is interrupted. Each flag may be a setting instead, such as\n"
               "SANDLOT_DATABASE, which keeps a password out of the list of processes.\n",
    .flags = {node_flags, json_flags},
    .local = true,
    .run = migrate,
};
