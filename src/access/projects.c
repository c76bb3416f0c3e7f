#include "access/projects.h"

#include "base/text.h"

#define TEAM_ID_PREFIX "team_"
#define PROJECT_ID_PREFIX "prj_"

static int find(struct db *db, const struct db_table *table, const char *id_prefix,
                const char *name, void *ret, struct error *err)
{
    return db_get(db, table, id_is_valid(id_prefix, name) ? "WHERE id = $1" : "WHERE name = $1",
                  DB_ARGS(DB_TEXT(name)), ret, err);
}

int team_get(struct db *db, const char *name, struct team *ret, struct error *err)
{
    int found = find(db, &team_table, TEAM_ID_PREFIX, name, ret, err);
    return found == 0 ? fail_missing(err, "there is no team \"%.128s\"", name) : MIN(found, 0);
}

int project_find(struct db *db, const char *name, struct project *ret, struct error *err)
{
    return find(db, &project_table, PROJECT_ID_PREFIX, name, ret, err);
}

static int project_get(struct db *db, const char *name, struct project *ret, struct error *err)
{
    int found = project_find(db, name, ret, err);
    return found == 0 ? fail_missing(err, "there is no project \"%.128s\"", name) : MIN(found, 0);
}

int project_check_exists(struct db *db, const char *id, struct error *err)
{
    int found = db_run(db, "SELECT 1 FROM projects WHERE id = $1", DB_ARGS(DB_TEXT(id)), err);
    return found == 0 ? fail_missing(err, "the project was deleted") : MIN(found, 0);
}

/* `found` is the result of looking the name up. */
static int check_new_name(int found, const char *name, struct error *err)
{
    if (id_is_valid(TEAM_ID_PREFIX, name) || id_is_valid(PROJECT_ID_PREFIX, name))
        return fail_input(err, "a name cannot look like an id");
    return found > 0 ? fail_input(err, "\"%s\" already exists", name) : found;
}

static int insert_team(struct db *db, const char *name, struct team *ret, struct error *err)
{
    if (check_new_name(find(db, &team_table, TEAM_ID_PREFIX, name, ret, err), name, err) < 0)
        return -1;
    *ret = (struct team){.created_at = epoch_ms()};
    id_generate(TEAM_ID_PREFIX, ret->id);
    TEXT_COPY(ret->name, name);
    return db_insert(db, &team_table, ret, err);
}

int team_create(struct core *core, const char *name, struct team *ret, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    return !db || insert_team(db, name, ret, err) < 0 ? -1 : db_commit(db, err);
}

/* Fails if a row of `rows`, which is a table and a condition, has the id. */
static int check_has_no(struct db *db, const char *id, const char *what, const char *rows,
                        struct error *err)
{
    int held = db_run(db, PATH("SELECT 1 FROM %s = $1", rows), DB_ARGS(DB_TEXT(id)), err);
    return held > 0 ? fail_input(err, "it still has %s; delete those first", what) : held;
}

/* Each statement takes the id. */
static int run_all(struct db *db, const char *id, const char *const *statements, struct error *err)
{
    for (; *statements; statements++)
        if (db_run(db, *statements, DB_ARGS(DB_TEXT(id)), err) < 0)
            return -1;
    return 0;
}

int team_delete(struct core *core, const char *name, struct team *ret, struct error *err)
{
    static const char *const deletions[] = {"DELETE FROM tokens WHERE team_id = $1",
                                            "DELETE FROM teams WHERE id = $1", NULL};
    auto_db db = store_begin(core->store, err);
    if (!db || team_get(db, name, ret, err) < 0 ||
        check_has_no(db, ret->id, "projects", "projects WHERE team_id", err) < 0 ||
        run_all(db, ret->id, deletions, err) < 0)
        return -1;
    return db_commit(db, err);
}

static void begin_project(const char *name, const struct team *team, struct project *ret)
{
    project_free(ret);
    ret->created_at = epoch_ms();
    id_generate(PROJECT_ID_PREFIX, ret->id);
    TEXT_COPY(ret->name, name);
    TEXT_COPY(ret->team_id, team->id);
}

int project_create(struct core *core, const char *name, const char *team_name, project_editor *edit,
                   void *context, struct project *ret, struct error *err)
{
    struct team team;
    auto_db db = store_begin(core->store, err);
    if (!db || team_get(db, team_name, &team, err) < 0 ||
        check_new_name(project_find(db, name, ret, err), name, err) < 0)
        return -1;
    begin_project(name, &team, ret);
    if (edit(ret, context, err) < 0 || db_insert(db, &project_table, ret, err) < 0 ||
        project_get(db, name, ret, err) < 0)
        return -1;
    return db_commit(db, err);
}

int project_update(struct core *core, const char *name, project_editor *edit, void *context,
                   struct project *ret, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    if (!db || project_get(db, name, ret, err) < 0 || edit(ret, context, err) < 0 ||
        db_update(db, &project_table, ret, err) < 0)
        return -1;
    return db_commit(db, err);
}

int project_delete(struct core *core, const char *name, struct project *ret, struct error *err)
{
    static const char *const deletions[] = {
        "DELETE FROM tokens WHERE project_id = $1 AND scope = 'project'",
        "DELETE FROM deliveries WHERE project_id = $1",
        "DELETE FROM secrets WHERE project_id = $1",
        "DELETE FROM network_grants WHERE project_id = $1",
        "DELETE FROM snapshots WHERE project_id = $1",
        "DELETE FROM usage WHERE project_id = $1",
        "DELETE FROM projects WHERE id = $1",
        NULL,
    };

    auto_db db = store_begin(core->store, err);
    if (!db || project_get(db, name, ret, err) < 0)
        return -1;
    int is_home = db_run(db, "SELECT 1 FROM tokens WHERE project_id = $1 AND file <> ''",
                         DB_ARGS(DB_TEXT(ret->id)), err);
    if (is_home != 0)
        return is_home < 0 ? -1 : fail_input(err, "the home's own tokens need this project");
    if (check_has_no(db, ret->id, "sandboxes", "sandboxes WHERE project_id", err) < 0 ||
        check_has_no(db, ret->id, "snapshots", "snapshots WHERE status = 'created' AND project_id",
                     err) < 0 ||
        check_has_no(db, ret->id, "drives", "drives WHERE project_id", err) < 0 ||
        check_has_no(db, ret->id, "images", "image_names WHERE project_id", err) < 0 ||
        run_all(db, ret->id, deletions, err) < 0)
        return -1;
    return db_commit(db, err);
}

int projects_create_default(struct core *core, const char *name, struct error *err)
{
    auto_project project = {0};
    auto_db db = store_begin(core->store, err);
    int found = db ? project_find(db, name, &project, err) : -1;
    struct team team;
    if (found != 0 || insert_team(db, name, &team, err) < 0)
        return found > 0 ? 0 : -1;
    begin_project(name, &team, &project);
    return db_insert(db, &project_table, &project, err) < 0 ? -1 : db_commit(db, err);
}
