#include "supply/image_names.h"

#include <stdio.h>

#include "access/projects.h"
#include "base/text.h"
#include "supply/pool.h"

#define VISIBLE "WHERE project_id IN ($1, '')"
#define OWN_FIRST " ORDER BY project_id DESC, created_at DESC"

/* What was pulled as it is goes by the registry's digest, and all else by our own. */
static void format_shown(const struct image_name *name, char out[REFERENCE_SIZE])
{
    const char *slash = strrchr(name->reference, '/'), *last = slash ? slash : name->reference;
    int len = (int)(last - name->reference) + (int)strcspn(last, ":@");
    snprintf(out, REFERENCE_SIZE, "%.*s@sha256:%s", len, name->reference,
             *name->source_digest && !*name->source ? name->source_digest : name->digest);
}

static int put(struct db *db, struct image_name *name, struct error *err)
{
    id_generate("img_", name->id);
    if (db_run(db, "DELETE FROM image_names WHERE project_id = $1 AND reference = $2",
               DB_ARGS(DB_TEXT(name->project_id), DB_TEXT(name->reference)), err) < 0)
        return -1;
    return db_insert(db, &image_name_table, name, err);
}

/* The image that the operator last gave the name in default-image is everyone's, wherever it is. */
static int share_default(const struct core *core, struct db *db, struct error *err)
{
    struct image_name name;
    int found =
        db_get(db, &image_name_table,
               "WHERE reference = $1 AND (by_operator = 1 OR project_id = '')"
               " ORDER BY created_at DESC, project_id",
               DB_ARGS(DB_TEXT(REFERENCE_TEXT(&core->image_rules->default_name))), &name, err);
    if (found <= 0 || !*name.project_id)
        return MIN(found, 0);
    *name.project_id = '\0';
    return put(db, &name, err);
}

static bool is_default(const struct core *core, const char *reference)
{
    struct image_target target;
    struct error ignored;
    return image_target_of(core, "", &core->image_rules->default_name, &target, &ignored) == 0 &&
           text_equal(reference, REFERENCE_TEXT(&target.name));
}

static bool is_still_shared(const struct core *core, const struct image_name *name)
{
    if (*name->source)
        return text_equal(name->source, json_text_at(core->image_rules->managed, name->reference));
    return text_equal(name->reference, DEFAULT_IMAGE_TAGGED) || is_default(core, name->reference);
}

/* The first release kept its one image without a name. */
static int name_old_default(struct db *db, struct error *err)
{
    auto_image image = {0};
    int found =
        db_get(db, &image_table,
               "WHERE name = $1 AND NOT EXISTS (SELECT 1 FROM image_names"
               " WHERE project_id = '' AND reference = $2) ORDER BY created_at DESC",
               DB_ARGS(DB_TEXT(DEFAULT_IMAGE_NAME), DB_TEXT(DEFAULT_IMAGE_TAGGED)), &image, err);
    struct image_name name = {.reference = DEFAULT_IMAGE_TAGGED, .created_at = image.created_at};
    TEXT_COPY(name.digest, image.digest);
    return found > 0 ? put(db, &name, err) : found;
}

static int drop(struct db *db, const struct image_name *name, struct error *err)
{
    return db_run(db, "DELETE FROM image_names WHERE id = $1", DB_ARGS(DB_TEXT(name->id)), err);
}

int image_names_open(struct core *core, struct error *err)
{
    auto_rows shared = {0};
    auto_db db = store_begin(core->store, err);
    if (!db ||
        db_list(db, &image_name_table, "WHERE project_id = ''", DB_NO_ARGS, &shared, err) < 0)
        return -1;
    for (size_t i = 0; i < shared.count; i++)
        if (!is_still_shared(core, db_rows_at(&shared, i)) &&
            drop(db, db_rows_at(&shared, i), err) < 0)
            return -1;
    if (name_old_default(db, err) < 0 || share_default(core, db, err) < 0)
        return -1;
    return db_commit(db, err);
}

int image_name_find(struct core *core, const struct image_target *target, struct image_name *ret,
                    struct error *err)
{
    const char *text = REFERENCE_TEXT(&target->name);
    auto_rows rows = {0};
    auto_db db = store_read(core->store);
    int found = db_get(db, &image_name_table, VISIBLE " AND reference = $2" OWN_FIRST,
                       DB_ARGS(DB_TEXT(target->project_id), DB_TEXT(text)), ret, err);
    if (found != 0 || *target->name.tag)
        return found;
    if (db_list(db, &image_name_table, VISIBLE " AND $2 IN (digest, source_digest)" OWN_FIRST,
                DB_ARGS(DB_TEXT(target->project_id), DB_TEXT(target->name.digest.hex)), &rows,
                err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        char shown[REFERENCE_SIZE];
        *ret = *(struct image_name *)db_rows_at(&rows, i);
        format_shown(ret, shown);
        if (text_equal(shown, text))
            return 1;
    }
    return 0;
}

static int is_in_project(struct core *core, const char *project_id, const char *digest,
                         struct error *err)
{
    auto_db db = store_read(core->store);
    return db_run(db,
                  "SELECT 1 FROM sandboxes WHERE project_id = $1 AND image_digest = $2 UNION ALL"
                  " SELECT 1 FROM snapshots WHERE project_id = $1 AND image_digest = $2"
                  " AND status = 'created'",
                  DB_ARGS(DB_TEXT(project_id), DB_TEXT(digest)), err);
}

int image_lookup(struct core *core, const struct image_target *target, const char *project_id,
                 struct image_use *ret, struct error *err)
{
    struct image_name name;
    int named = image_name_find(core, target, &name, err), found = named;
    if (named == 0 && !*target->name.tag)
        found = is_in_project(core, project_id, target->name.digest.hex, err);
    if (found <= 0)
        return found;
    if (image_use_begin(core, named ? name.digest : target->name.digest.hex, ret, err) < 0)
        return err->status == 404 ? 0 : -1;
    if (named)
        format_shown(&name, ret->reference);
    else
        TEXT_COPY(ret->reference, REFERENCE_TEXT(&target->name));
    return 1;
}

int image_name_store(struct core *core, const struct image_target *target, bool by_operator,
                     const char *source_digest, const struct image_use *image,
                     struct image_name *ret, struct error *err)
{
    *ret = (struct image_name){.by_operator = by_operator, .created_at = epoch_ms()};
    TEXT_COPY(ret->project_id, target->project_id);
    TEXT_COPY(ret->reference, REFERENCE_TEXT(&target->name));
    TEXT_COPY(ret->digest, image->row.digest);
    TEXT_COPY(ret->source_digest, source_digest);
    if (target->kind == TARGET_MANAGED)
        TEXT_COPY(ret->source, REFERENCE_TEXT(&target->source));
    auto_db db = store_begin(core->store, err);
    if (!db || (*ret->project_id && project_check_exists(db, ret->project_id, err) < 0) ||
        image_check_exists(db, ret->digest, err) < 0 || put(db, ret, err) < 0 ||
        share_default(core, db, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    if (is_default(core, ret->reference) && (by_operator || !*ret->project_id))
        pool_renew(core);
    return 0;
}

static int parse_own_name(const struct core *core, const char *project_id, const char *text,
                          struct image_target *ret, struct error *err)
{
    struct reference name;
    if (reference_parse(text, &core->image_rules->usual, &name, err) < 0)
        return -1;
    if (!*name.tag)
        return fail_input(err, "a name that you give to an image cannot have a digest");
    if (managed_reserves(&name))
        return fail_input(err, "%s is a name that only the server gives", name.path);
    return image_target_of(core, project_id, &name, ret, err);
}

int image_check_name(const struct core *core, const char *name, struct error *err)
{
    struct image_target target;
    return parse_own_name(core, "", name, &target, err);
}

json_t *image_name(struct core *core, const char *project_id, const struct token *caller,
                   const char *name, const struct image_use *image, struct error *err)
{
    struct image_target target;
    struct image_name row;
    if (parse_own_name(core, project_id, name, &target, err) < 0 ||
        image_name_store(core, &target, image_caller_is_operator(core, caller), "", image, &row,
                         err) < 0)
        return NULL;
    return image_name_describe(core, &row, err);
}

json_t *image_name_describe(struct core *core, const struct image_name *name, struct error *err)
{
    int64_t size;
    auto_db db = store_read(core->store);
    if (db_number(db, "SELECT size_bytes FROM images WHERE digest = $1",
                  DB_ARGS(DB_TEXT(name->digest)), &size, err) < 0)
        return NULL;
    char shown[REFERENCE_SIZE];
    format_shown(name, shown);
    return JSON("{ss ss ss sI sb sI}", "name", name->reference, "image", shown, "id", name->digest,
                "sizeBytes", (json_int_t)size, "shared", !*name->project_id, "createdAt",
                (json_int_t)name->created_at);
}

json_t *image_names_list(struct core *core, const char *project_id, struct error *err)
{
    auto_rows rows = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &image_name_table, VISIBLE " ORDER BY reference, project_id DESC",
                DB_ARGS(DB_TEXT(project_id)), &rows, err) < 0)
        return NULL;
    db_release(&db);
    auto_json *list = json_array();
    for (size_t i = 0; i < rows.count; i++)
        if (json_array_append_new(list, image_name_describe(core, db_rows_at(&rows, i), err)) < 0)
            return NULL;
    return TAKE(list);
}

static int find_removable(struct core *core, const char *project_id, const struct token *caller,
                          const char *text, struct image_name *ret, struct error *err)
{
    struct image_target target;
    if (image_target_parse(core, project_id, text, &target, err) < 0)
        return -1;
    int found = image_name_find(core, &target, ret, err);
    if (found <= 0)
        return found < 0 ? -1
                         : fail_missing(err, "there is no image %s", REFERENCE_TEXT(&target.name));
    if (*ret->project_id)
        return 0;
    if (text_equal(ret->reference, DEFAULT_IMAGE_TAGGED) || is_default(core, ret->reference))
        return fail(err, 409, "conflict", "%s is a default image, and stays", ret->reference);
    if (!image_caller_is_operator(core, caller))
        return fail(err, 403, "forbidden", "%s is shared, so this needs an admin token",
                    ret->reference);
    return 0;
}

json_t *image_name_remove(struct core *core, const char *project_id, const struct token *caller,
                          const char *reference, struct error *err)
{
    struct image_name name;
    if (find_removable(core, project_id, caller, reference, &name, err) < 0)
        return NULL;
    auto_json *described = image_name_describe(core, &name, err);
    auto_db db = described ? store_begin(core->store, err) : NULL;
    if (!db || drop(db, &name, err) < 0 || db_commit(db, err) < 0)
        return NULL;
    db_release(&db);
    return images_collect(core, NULL, err) < 0 ? NULL : TAKE(described);
}
