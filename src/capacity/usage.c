#include "capacity/usage.h"

#include <sys/stat.h>

#include "base/text.h"
#include "cluster/calls.h"
#include "cluster/survey.h"
#include "core/attachments.h"
#include "core/keepers.h"

#define BUSY_SECONDS 3
/* A report goes without the counters of a keeper that is stuck. */
#define REPORT_PATIENCE_MS 1000
#define SURVEY_MS 2500
#define OPERATION "usage.measure"
#define DAY_MS 86400000
#define DATE_SIZE sizeof "2026-01-31"

static int64_t duration_of(const struct session *session)
{
    return MAX(0, (session->stopped_at ? session->stopped_at : epoch_ms()) - session->started_at);
}

int64_t usage_memory_mb_ms(const struct session *session)
{
    return duration_of(session) * session->vcpus * MEMORY_MB_PER_VCPU;
}

/* It borrows the sandbox's tags. */
static struct usage usage_of(const struct sandbox *sandbox, const struct session *session)
{
    struct usage usage = {
        .tags = sandbox->tags,
        .started_at = session->started_at,
        .creations = session->is_first,
        .sessions = 1,
        .duration_ms = duration_of(session),
        .cpu_ms = session->cpu_ms,
        .memory_mb_ms = usage_memory_mb_ms(session),
        .ingress_bytes = session->ingress_bytes,
        .egress_bytes = session->egress_bytes,
    };
    TEXT_COPY(usage.session_id, session->id);
    TEXT_COPY(usage.project_id, session->project_id);
    TEXT_COPY(usage.sandbox_name, sandbox->name);
    return usage;
}

int usage_record(struct db *db, const struct sandbox *sandbox, const struct session *session,
                 struct error *err)
{
    struct usage usage = usage_of(sandbox, session);
    return db_insert(db, &usage_table, &usage, err);
}

int usage_list_running(struct db *db, const char *project_id, struct db_rows *into,
                       struct error *err)
{
    return db_list(db, &session_table, "WHERE stopped_at = 0 AND project_id = $1",
                   DB_ARGS(DB_TEXT(project_id)), into, err);
}

static struct stat top_layer_status(const struct core *core, const char *session_id)
{
    struct stat status = {0};
    stat(HOME_LAYER(&core->host.home, session_id), &status);
    return status;
}

int64_t usage_top_layer_bytes(const struct core *core, const char *session_id)
{
    return top_layer_status(core, session_id).st_blocks * 512 +
           attachments_measure(core, session_id).bytes;
}

bool usage_top_layer_is_busy(const struct core *core, const struct session *session)
{
    int64_t drives_written_at = attachments_measure(core, session->id).last_ms / 1000;
    return time(NULL) - MAX(top_layer_status(core, session->id).st_mtime, drives_written_at) <=
           BUSY_SECONDS;
}

void usage_take_counters(struct session *session, const json_t *report)
{
    session->cpu_ms = json_int_at(report, "cpuMs");
    session->output_bytes = json_int_at(report, "outputBytes");
    session->ingress_bytes = json_int_at(report, "ingressBytes");
    session->egress_bytes = json_int_at(report, "egressBytes");
}

/* Its keeper's status, if there is one, and `storedBytes`. */
static json_t *measure_here(const struct core *core, const char *session_id, int64_t patience_ms)
{
    json_t *report = keeper_status(core, session_id, deadline_in(patience_ms));
    report = report ? report : json_object();
    json_put_int(report, "storedBytes",
                 json_int_at(report, "outputBytes") + usage_top_layer_bytes(core, session_id));
    return report;
}

static json_t *answer_measure(struct core *core, const json_t *request, struct error *err)
{
    json_t *reports = json_object(), *unused;
    const char *id;
    json_object_foreach (json_object_get(request, "sessions"), id, unused)
        json_object_set_new(reports, id, measure_here(core, id, REPORT_PATIENCE_MS));
    return JSON("{so}", "sessions", reports);
}

void usage_offer(void)
{
    node_offer(OPERATION, answer_measure);
}

/* Each other node is asked once, for all its sessions. Returns the answers by node. */
static json_t *measure_elsewhere(const struct core *core, const struct db_rows *running)
{
    auto_json *requests = json_object();
    for (size_t i = 0; i < running->count; i++) {
        const struct session *session = db_rows_at(running, i);
        if (text_equal(session->node_id, core->node_id))
            continue;
        if (!json_object_get(requests, session->node_id))
            json_object_set_new(requests, session->node_id, JSON("{s{}}", "sessions"));
        json_t *ids = json_object_get(json_object_get(requests, session->node_id), "sessions");
        json_object_set_new(ids, session->id, json_true());
    }
    return survey_some(core, OPERATION, requests, deadline_in(SURVEY_MS));
}

static int64_t measure(const struct core *core, struct session *session, const json_t *elsewhere,
                       int64_t patience_ms)
{
    const json_t *told = json_object_get(json_object_get(elsewhere, session->node_id), "sessions");
    auto_json *report = text_equal(session->node_id, core->node_id)
                            ? measure_here(core, session->id, patience_ms)
                            : json_incref(json_object_get(told, session->id));
    usage_take_counters(session, report);
    return json_int_at(report, "storedBytes");
}

int64_t usage_measure_running(const struct core *core, struct db_rows *running)
{
    auto_json *elsewhere = measure_elsewhere(core, running);
    int64_t bytes = 0;
    for (size_t i = 0; i < running->count; i++)
        bytes += measure(core, db_rows_at(running, i), elsewhere, KEEPER_REPLY_MS);
    return bytes;
}

static void add_to(json_t *total, const char *key, int64_t amount)
{
    json_put_int(total, key, json_int_at(total, key) + amount);
}

static const char *date_of(int64_t time, char out[DATE_SIZE])
{
    struct tm parts = {0};
    gmtime_r(&(time_t){time / 1000}, &parts);
    return strftime(out, DATE_SIZE, "%F", &parts) > 0 ? out : "";
}

static void add(json_t *groups, const struct usage_query *query, const struct usage *usage,
                int64_t stored_bytes)
{
    auto_json *tags = query->by_tag ? json_parse_object(bytes_of_text(usage->tags)) : NULL;
    char date[DATE_SIZE];
    const char *group = query->by_sandbox ? usage->sandbox_name
                        : query->by_day   ? date_of(usage->started_at, date)
                        : query->by_tag   ? json_text_at(tags, query->by_tag)
                                          : "";
    if (!json_object_get(groups, group))
        json_object_set_new(groups, group, *group ? JSON("{ss}", "group", group) : json_object());
    json_t *total = json_object_get(groups, group);
    add_to(total, "creations", usage->creations);
    add_to(total, "sessions", usage->sessions);
    add_to(total, "durationMs", usage->duration_ms);
    add_to(total, "activeCpuDurationMs", usage->cpu_ms);
    add_to(total, "memoryMbMs", usage->memory_mb_ms);
    add_to(total, "ingressBytes", usage->ingress_bytes);
    add_to(total, "egressBytes", usage->egress_bytes);
    add_to(total, "storedBytes", stored_bytes);
}

/* The database sums the ledger, in rows that look like the ledger's own. */
static int add_ledger(struct db *db, const char *project_id, const struct usage_query *query,
                      json_t *groups, struct error *err)
{
    struct db_table sums = usage_table;
    sums.name = "(SELECT '' AS session_id, '' AS project_id, tags,"
                " CASE WHEN $5 > 0 THEN started_at - started_at % $5 ELSE 0 END AS started_at,"
                " CASE WHEN $4 = 1 THEN sandbox_name ELSE '' END AS sandbox_name,"
                " SUM(creations) AS creations, SUM(sessions) AS sessions, SUM(cpu_ms) AS cpu_ms,"
                " SUM(duration_ms) AS duration_ms, SUM(memory_mb_ms) AS memory_mb_ms,"
                " SUM(ingress_bytes) AS ingress_bytes, SUM(egress_bytes) AS egress_bytes FROM usage"
                " WHERE project_id = $1 AND started_at >= $2 AND started_at < $3"
                " GROUP BY 3, 4, 5) sums";
    auto_rows rows = {0};
    if (db_list(db, &sums, "",
                DB_ARGS(DB_TEXT(project_id), DB_INT(query->since), DB_INT(query->until),
                        DB_INT(query->by_sandbox), DB_INT(query->by_day ? DAY_MS : 0)),
                &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        add(groups, query, db_rows_at(&rows, i), 0);
    return 0;
}

/* Those that it names or uses, but for the ones that all projects share. */
static int sum_own_images(struct db *db, const char *project_id, int64_t *ret, struct error *err)
{
    static const char sum[] =
        "SELECT SUM(size_bytes) FROM images i WHERE name <> $2"
        " AND digest NOT IN (SELECT digest FROM image_names WHERE project_id = '')"
        " AND (digest IN (SELECT digest FROM image_names WHERE project_id = $1)"
        " OR EXISTS (SELECT 1 FROM sandboxes WHERE image_digest = i.digest AND project_id = $1)"
        " OR EXISTS (SELECT 1 FROM snapshots WHERE image_digest = i.digest AND project_id = $1"
        " AND status = 'created'))";
    return db_number(db, sum, DB_ARGS(DB_TEXT(project_id), DB_TEXT(DEFAULT_IMAGE_NAME)), ret, err);
}

int64_t usage_stored_bytes(struct db *db, const char *project_id, struct error *err)
{
    int64_t files, images;
    if (db_number(db, "SELECT SUM(size_bytes) FROM stored WHERE project_id = $1",
                  DB_ARGS(DB_TEXT(project_id)), &files, err) < 0 ||
        sum_own_images(db, project_id, &images, err) < 0)
        return -1;
    return files + images;
}

struct holding {
    char name[NAME_SIZE];
    char *tags;
    int64_t bytes;
};

static int add_storage(struct db *db, const char *project_id, const struct usage_query *query,
                       json_t *groups, struct error *err)
{
    static const struct db_column columns[] = {
        {"MAX(name)", DB_SHORT_TEXT, offsetof(struct holding, name), NAME_SIZE},
        {"MAX(tags)", DB_LONG_TEXT, offsetof(struct holding, tags), sizeof(char *)},
        {"SUM(size_bytes)", DB_NUMBER, offsetof(struct holding, bytes), sizeof(int64_t)},
    };
    /* What has no sandbox, or has outlived it, is in no group. */
    static const struct db_table holdings = {
        "stored LEFT JOIN sandboxes ON sandboxes.id = sandbox_id", sizeof(struct holding), columns,
        ARRAY_LEN(columns)};
    auto_rows rows = {0};
    if (db_list(db, &holdings, "WHERE stored.project_id = $1 GROUP BY sandboxes.id",
                DB_ARGS(DB_TEXT(project_id)), &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        const struct holding *holding = db_rows_at(&rows, i);
        struct usage owner = {.tags = holding->tags};
        TEXT_COPY(owner.sandbox_name, holding->name);
        add(groups, query, &owner, holding->bytes);
    }
    int64_t images;
    if (sum_own_images(db, project_id, &images, err) < 0)
        return -1;
    if (images > 0)
        add(groups, query, &(struct usage){.tags = ""}, images);
    return 0;
}

static int add_running(struct core *core, struct session *session, const json_t *elsewhere,
                       const struct usage_query *query, json_t *groups, struct error *err)
{
    int64_t stored_bytes = measure(core, session, elsewhere, REPORT_PATIENCE_MS);
    auto_sandbox sandbox = {0};
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err);
    if (found <= 0)
        return found;
    struct usage usage = usage_of(&sandbox, session);
    if (session->started_at < query->since || session->started_at >= query->until) {
        if (query->by_day)
            return 0;
        usage = (struct usage){.tags = sandbox.tags};
        TEXT_COPY(usage.sandbox_name, sandbox.name);
    }
    add(groups, query, &usage, query->by_day ? 0 : stored_bytes);
    return 0;
}

/* Among the days from `first` on. A running session may have begun before the ledger's last. */
static void insert_by_date(json_t *days, size_t first, json_t *day)
{
    size_t at = json_array_size(days);
    while (at > first && strcmp(json_text_at(json_array_get(days, at - 1), "group"),
                                json_text_at(day, "group")) > 0)
        at--;
    json_array_insert(days, at, day);
}

int usage_sum(struct core *core, const struct project *project, const struct usage_query *query,
              json_t *into, struct error *err)
{
    auto_json *groups = json_object();
    if (!query->by_sandbox && !query->by_day && !query->by_tag)
        add(groups, query, &(struct usage){0}, 0);

    /* One transaction, so that a session which ends meanwhile is counted once. */
    auto_rows running = {0};
    auto_db db = store_read(core->store);
    if (db_run(db, "BEGIN", DB_NO_ARGS, err) < 0 ||
        add_ledger(db, project->id, query, groups, err) < 0 ||
        (!query->by_day && add_storage(db, project->id, query, groups, err) < 0) ||
        usage_list_running(db, project->id, &running, err) < 0)
        return -1;
    db_release(&db);
    auto_json *elsewhere = measure_elsewhere(core, &running);
    for (size_t i = 0; i < running.count; i++)
        if (add_running(core, db_rows_at(&running, i), elsewhere, query, groups, err) < 0)
            return -1;

    size_t first = json_array_size(into);
    const char *group;
    json_t *total;
    json_object_foreach (groups, group, total) {
        json_put_text(total, "project", project->name);
        if (query->by_day)
            insert_by_date(into, first, total);
        else
            json_array_append(into, total);
    }
    return 0;
}
