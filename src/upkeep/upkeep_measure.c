/* A layer is a sandbox's or a drive's own if deleting that, with its snapshots, would free it. */
#include "upkeep/upkeep.h"

#include <fts.h>
#include <sys/stat.h>

#include "base/text.h"
#include "capacity/quotas.h"
#include "cluster/calls.h"
#include "cluster/survey.h"
#include "core/findings.h"

#define MEASURE_TOPS "tops.measure"
#define PATIENCE_MS 2500

/* Rows of one user follow each other. Snapshots that have no sandbox share one without a name. */
static const char needs[] =
    "SELECT 'sandbox', name, '', 0 FROM sandboxes WHERE project_id = $1"
    " UNION ALL SELECT 'sandbox', COALESCE(b.name, ''), s.layer_id, 1 FROM snapshots s"
    "  LEFT JOIN sandboxes b ON b.id = s.sandbox_id WHERE s.project_id = $1 AND s.status = 'created'"
    " UNION ALL SELECT 'sandbox', b.name, s.layer_id, 0 FROM sandboxes b"
    "  JOIN snapshots s ON s.id = b.snapshot_id WHERE b.project_id = $1 AND s.status = 'created'"
    " UNION ALL SELECT 'sandbox', sandbox_name, base_layer_id, 0 FROM sessions"
    "  WHERE project_id = $1 AND stopped_at = 0"
    " UNION ALL SELECT 'drive', name, layer_id, 0 FROM drives WHERE project_id = $1"
    " UNION ALL SELECT 'drive', d.name, a.base_layer_id, 0 FROM attachments a"
    "  JOIN drives d ON d.id = a.drive_id WHERE d.project_id = $1"
    " ORDER BY 1, 2";

/* The tops that are being written, and the logs. */
static const char extras[] =
    "SELECT 'sandbox', sandbox_name, id, 0 FROM sessions WHERE project_id = $1 AND stopped_at = 0"
    " UNION ALL SELECT 'drive', d.name, a.id, 0 FROM attachments a"
    "  JOIN drives d ON d.id = a.drive_id WHERE d.project_id = $1 AND a.is_writer = 1"
    " UNION ALL SELECT 'sandbox', sandbox_name, '', SUM(output_bytes) FROM sessions"
    "  WHERE project_id = $1 GROUP BY sandbox_name";

static const char used_images[] =
    "SELECT SUM(size_bytes) FROM images WHERE digest IN"
    " (SELECT digest FROM image_names WHERE project_id = $1"
    "  UNION SELECT image_digest FROM sandboxes WHERE project_id = $1"
    "  UNION SELECT image_digest FROM snapshots WHERE project_id = $1 AND status = 'created')";

struct user {
    const char *kind, *name;
    int64_t snapshots, total, own, logs;
};

struct surveyed_layer {
    const struct layer *layer;
    struct user *last_user;
    bool is_shared;
};

struct survey {
    struct db_rows layers, needs, extras;
    struct surveyed_layer *nodes; /* by id */
    struct user *users;
    size_t user_count;
    int64_t workspace_bytes, drive_bytes, shared_bytes, log_bytes, snapshots;
};

static void survey_free(struct survey *survey)
{
    db_rows_free(&survey->layers);
    db_rows_free(&survey->needs);
    db_rows_free(&survey->extras);
    free(survey->nodes);
    free(survey->users);
}

static int compare_node(const void *id, const void *node)
{
    return strcmp(id, ((const struct surveyed_layer *)node)->layer->id);
}

static int compare_user(const void *finding, const void *user)
{
    const struct finding *a = finding;
    const struct user *b = user;
    int order = strcmp(a->kind, b->kind);
    return order != 0 ? order : strcmp(a->name, b->name);
}

static struct user *find_user(const struct survey *survey, const struct finding *finding)
{
    if (survey->user_count == 0)
        return NULL;
    return bsearch(finding, survey->users, survey->user_count, sizeof(struct user), compare_user);
}

static void list_users(struct survey *survey)
{
    struct buf users = {0};
    for (size_t i = 0; i < survey->needs.count; i++) {
        const struct finding *need = db_rows_at(&survey->needs, i);
        if (find_user(survey, need))
            continue;
        buf_add(&users, &(struct user){need->kind, need->name}, sizeof(struct user));
        survey->users = (struct user *)users.data;
        survey->user_count++;
    }
}

static void add_need(struct survey *survey, const struct finding *need)
{
    struct user *user = find_user(survey, need);
    if (!user)
        return;
    user->snapshots += need->number;
    survey->snapshots += need->number;
    struct surveyed_layer *node;
    for (const char *id = need->detail;
         (node = bsearch(id, survey->nodes, survey->layers.count, sizeof *node, compare_node)) &&
         node->last_user != user;
         id = node->layer->parent_id) {
        node->is_shared = node->last_user != NULL;
        node->last_user = user;
        user->total += node->layer->size_bytes;
    }
}

static int64_t bytes_on_disk(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? status.st_blocks * 512 : 0;
}

/* The sizes of the tops that this node's sessions are writing, by their ids. */
static json_t *measure_tops(struct core *core, const json_t *request, struct error *err)
{
    static const char written[] =
        "SELECT '', id, '', 0 FROM sessions WHERE node_id = $1 AND stopped_at = 0"
        " UNION ALL SELECT '', id, '', 0 FROM attachments WHERE node_id = $1 AND is_writer = 1";
    (void)request;
    auto_rows tops = {0};
    if (findings_list(core, written, DB_ARGS(DB_TEXT(core->node_id)), &tops, err) < 0)
        return NULL;
    json_t *sizes = must(json_object());
    for (size_t i = 0; i < tops.count; i++) {
        const struct finding *top = db_rows_at(&tops, i);
        json_put_int(sizes, top->name, bytes_on_disk(HOME_LAYER(&core->host.home, top->name)));
    }
    return JSON("{so}", "tops", sizes);
}

void upkeep_offer(void)
{
    node_offer(MEASURE_TOPS, measure_tops);
}

/* The same for the nodes that run the project's sessions, or anyone's, as far as they answer. */
static json_t *measure_all_tops(struct core *core, const char *project_id, struct error *err)
{
    static const char busy[] = "SELECT DISTINCT '', node_id, '', 0 FROM sessions"
                               " WHERE stopped_at = 0 AND node_id <> $1 AND $2 IN ('', project_id)";
    auto_rows nodes = {0};
    auto_json *own = measure_tops(core, NULL, err);
    if (!own || findings_list(core, busy, DB_ARGS(DB_TEXT(core->node_id), DB_TEXT(project_id)),
                              &nodes, err) < 0)
        return NULL;
    auto_json *requests = must(json_object());
    for (size_t i = 0; i < nodes.count; i++)
        json_object_set_new(requests, ((struct finding *)db_rows_at(&nodes, i))->name,
                            json_object());
    auto_json *answers = survey_some(core, MEASURE_TOPS, requests, deadline_in(PATIENCE_MS));
    json_t *sizes = json_incref(json_object_get(own, "tops"));
    for (void *it = json_object_iter(answers); it; it = json_object_iter_next(answers, it))
        json_object_update(sizes, json_object_get(json_object_iter_value(it), "tops"));
    return sizes;
}

static void add_extra(const json_t *tops, struct survey *survey, const struct finding *extra)
{
    int64_t top = json_int_at(tops, extra->detail);
    *(text_equal(extra->kind, "drive") ? &survey->drive_bytes : &survey->workspace_bytes) += top;
    survey->log_bytes += extra->number;
    struct user *user = find_user(survey, extra);
    if (!user)
        return;
    user->total += top;
    user->own += top;
    user->logs += extra->number;
}

static void add_up(const json_t *tops, struct survey *survey)
{
    survey->nodes = must(calloc(survey->layers.count + 1, sizeof *survey->nodes));
    list_users(survey);
    for (size_t i = 0; i < survey->layers.count; i++)
        survey->nodes[i].layer = db_rows_at(&survey->layers, i);
    for (size_t i = 0; i < survey->needs.count; i++)
        add_need(survey, db_rows_at(&survey->needs, i));
    for (size_t i = 0; i < survey->extras.count; i++)
        add_extra(tops, survey, db_rows_at(&survey->extras, i));
    for (const struct surveyed_layer *it = survey->nodes; it < survey->nodes + survey->layers.count;
         it++) {
        int64_t size = it->layer->size_bytes;
        *(*it->layer->drive_id ? &survey->drive_bytes : &survey->workspace_bytes) += size;
        if (it->is_shared)
            survey->shared_bytes += size;
        else if (it->last_user)
            it->last_user->own += size;
    }
}

static json_t *shape_user(const struct user *user)
{
    json_t *shape = JSON("{ss*}", "name", *user->name ? user->name : NULL);
    json_put_int(shape, "totalBytes", user->total + user->logs);
    json_put_int(shape, "ownBytes", user->own);
    json_put_int(shape, "sharedBytes", user->total - user->own);
    if (text_equal(user->kind, "sandbox")) {
        json_put_int(shape, "logBytes", user->logs);
        json_put_int(shape, "snapshots", user->snapshots);
    }
    return shape;
}

static void put_users(const struct survey *survey, json_t *project)
{
    json_t *sandboxes = must(json_array()), *drives = must(json_array());
    json_object_set_new(project, "sandboxes", sandboxes);
    json_object_set_new(project, "drives", drives);
    for (const struct user *it = survey->users; it < survey->users + survey->user_count; it++) {
        if (*it->name)
            json_array_append_new(text_equal(it->kind, "drive") ? drives : sandboxes,
                                  shape_user(it));
        else
            json_object_set_new(project, "withoutSandbox", shape_user(it));
    }
}

static json_t *measure_project(struct core *core, const struct project *project, const json_t *tops,
                               struct error *err)
{
    CLEANUP(survey_free) struct survey survey = {0};
    struct db_values id = DB_ARGS(DB_TEXT(project->id));
    int64_t image_bytes, stored_bytes = quota_stored_bytes(core, project, err);
    if (stored_bytes < 0)
        return NULL;
    auto_db db = store_read(core->store);
    if (db_list(db, &layer_table, "WHERE project_id = $1 ORDER BY id", id, &survey.layers, err) <
            0 ||
        db_number(db, used_images, id, &image_bytes, err) < 0)
        return NULL;
    db_release(&db);
    if (findings_list(core, needs, id, &survey.needs, err) < 0 ||
        findings_list(core, extras, id, &survey.extras, err) < 0)
        return NULL;
    add_up(tops, &survey);

    json_t *shape = JSON("{ss ss}", "id", project->id, "name", project->name);
    json_put_int(shape, "totalBytes",
                 survey.workspace_bytes + survey.drive_bytes + image_bytes + survey.log_bytes);
    json_put_int(shape, "workspaceBytes", survey.workspace_bytes);
    json_put_int(shape, "driveBytes", survey.drive_bytes);
    json_put_int(shape, "imageBytes", image_bytes);
    json_put_int(shape, "logBytes", survey.log_bytes);
    json_put_int(shape, "sharedBytes", survey.shared_bytes);
    json_put_int(shape, "snapshots", survey.snapshots);
    json_put_int(shape, "storedBytes", stored_bytes);
    if (project->max_storage)
        json_put_int(shape, "maxStorageBytes", project->max_storage);
    put_users(&survey, shape);
    return shape;
}

static int64_t tree_bytes(const char *path)
{
    int64_t bytes = 0;
    FTS *tree =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!tree)
        return 0;
    for (const FTSENT *entry; (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F)
            bytes += entry->fts_statp->st_blocks * 512;
    fts_close(tree);
    return bytes;
}

/* Adds what it takes to `*total`. Projects share images, so they are counted here instead. */
static json_t *measure_host(const struct core *core, int64_t *total)
{
    const struct home *home = &core->host.home;
    struct disk_space disk = {0};
    dir_space(home->state, &disk);
    int64_t images = tree_bytes(HOME_IMAGES(home)), cache = tree_bytes(home->cache);
    int64_t database = bytes_on_disk(PATH("%s/sandlot.db", home->state)) +
                       bytes_on_disk(PATH("%s/sandlot.db-wal", home->state));
    *total += images + cache + database;
    return JSON("{sI sI sI sI sI}", "imageBytes", (json_int_t)images, "cacheBytes",
                (json_int_t)cache, "databaseBytes", (json_int_t)database, "availableBytes",
                (json_int_t)disk.available, "reserveBytes",
                (json_int_t)core->host.settings.disk_reserve);
}

json_t *upkeep_measure(struct core *core, const struct project *project, struct error *err)
{
    auto_rows rows = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &project_table, "WHERE $1 IN ('', id) ORDER BY name",
                DB_ARGS(DB_TEXT(project ? project->id : "")), &rows, err) < 0)
        return NULL;
    db_release(&db);
    auto_json *tops = measure_all_tops(core, project ? project->id : "", err);
    if (!tops)
        return NULL;
    auto_json *projects = must(json_array());
    int64_t total = 0;
    for (size_t i = 0; i < rows.count; i++) {
        json_t *shape = measure_project(core, db_rows_at(&rows, i), tops, err);
        if (!shape)
            return NULL;
        total +=
            json_int_at(shape, "totalBytes") - (project ? 0 : json_int_at(shape, "imageBytes"));
        json_array_append_new(projects, shape);
    }
    json_t *host = project ? NULL : measure_host(core, &total);
    return JSON("{sI sO so*}", "totalBytes", (json_int_t)total, "projects", projects, "host", host);
}
