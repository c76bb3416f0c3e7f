/* Drives. Both prefixes have the same routes. */
#include "api/drive_routes.h"

#include "api/fields.h"
#include "api/lists.h"
#include "base/text.h"
#include "http/reply.h"
#include "sandbox/drives.h"
#include "storage/snapshots.h"

static json_t *shape_drive(const struct core *core, const void *row)
{
    const struct drive *drive = row;
    json_t *shape = JSON("{ss ss ss ss}", "id", drive->id, "name", drive->name, "projectId",
                         drive->project_id, "region", drive->region);
    json_put_int(shape, "maxSizeBytes", drive->max_bytes);
    json_put_int(shape, "createdAt", drive->created_at);
    json_put_int(shape, "updatedAt", drive->updated_at);
    if (*drive->parent_id) {
        json_put_text(shape, "parentDriveId", drive->parent_id);
        json_put_text(shape, "rootDriveId", drive->root_id);
    }
    struct attachment writer;
    auto_db db = store_read(core->store);
    if (drive_find_writer(db, drive->id, &writer, &(struct error){0}) > 0 && *writer.session_id) {
        json_put_text(shape, "currentSessionId", writer.session_id);
        json_put_text(shape, "currentSandboxName", writer.sandbox_name);
    }
    if (in_cluster(core)) {
        bool is_safe =
            !*drive->layer_id || layer_is_safe(db, drive->layer_id, &(struct error){0}) > 0;
        json_object_set_new(shape, "safe", json_boolean(is_safe));
    }
    return shape;
}

static json_t *drive_answer(const struct call *call, const struct drive *drive)
{
    return JSON("{so}", "drive", shape_drive(call->core, drive));
}

/* The Python SDK tells its caller by this status that the drive is new. */
static int reply_created(const struct call *call, const struct drive *drive)
{
    auto_json *answer = drive_answer(call, drive);
    auto_buf text = {0};
    json_append(answer, &text);
    http_reply(call->conn, 201, "application/json", "", buf_bytes(&text));
    return 0;
}

static int check_name(const char *name, struct error *err)
{
    if (strlen(name) < NAME_SIZE && fields_is_name(name))
        return 0;
    return fail_input(err, "a drive's name can have up to %d letters, digits, - and _",
                      NAME_SIZE - 1);
}

int handle_drive_list(struct call *call, struct error *err)
{
    const char *sort_by = call_query(call, "sortBy"), *prefix = call_query(call, "namePrefix");
    struct page page;
    if (list_begin(call, &page, err) < 0)
        return -1;
    if (sort_by && text_equal(sort_by, "name"))
        page.order_by = "name";
    else if (sort_by && text_equal(sort_by, "updatedAt"))
        page.order_by = "updated_at";
    else if (sort_by && !text_equal(sort_by, "createdAt"))
        return fail_input(err, "sortBy must be createdAt, updatedAt or name");

    page_filter(&page, "project_id = ?", DB_TEXT(call->project.id));
    /* Every character of a name sorts before "~". */
    const char *past_prefix = PATH("%.200s~", prefix ? prefix : "");
    if (prefix) {
        page_filter(&page, "name >= ?", DB_TEXT(prefix));
        page_filter(&page, "name < ?", DB_TEXT(past_prefix));
    }
    return list_reply(call, &drive_table, &page, "drives", shape_drive, err);
}

int handle_drive_ensure(struct call *call, struct error *err)
{
    struct drive_wish wish = {.name = call->params[0]};
    const char *project;
    const struct field fields[] = {
        {"projectId", FIELD_TEXT, &project, 1, NAME_SIZE - 1},
        {"region", FIELD_NAME, &wish.region, 1, WORD_SIZE - 1},
        {"maxSizeBytes", FIELD_INT, &wish.max_bytes, 1, INT64_MAX},
    };
    if (check_name(wish.name, err) < 0 || FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    struct drive drive;
    int created = drive_ensure(call->core, &call->project, &wish, &drive, err);
    if (created <= 0)
        return created < 0 ? -1 : call_reply(call, drive_answer(call, &drive));
    call_audit_done(call, "drive.create", JSON("{ss}", "target", drive.name));
    return reply_created(call, &drive);
}

int handle_drive_get(struct call *call, struct error *err)
{
    struct drive drive;
    if (drive_get(call->core, call->project.id, call->params[0], &drive, err) < 0)
        return -1;
    return call_reply(call, drive_answer(call, &drive));
}

int handle_drive_delete(struct call *call, struct error *err)
{
    struct drive drive;
    if (drive_delete(call->core, call->project.id, call->params[0], &drive, err) < 0)
        return -1;
    call_audit_done(call, "drive.delete", JSON("{ss}", "target", drive.name));
    return call_reply(call, drive_answer(call, &drive));
}

int handle_drive_fork(struct call *call, struct error *err)
{
    const char *name = NULL, *project;
    const struct field fields[] = {
        {"projectId", FIELD_TEXT, &project, 1, NAME_SIZE - 1},
        {"name", FIELD_NAME, &name, 1, NAME_SIZE - 1},
    };
    if (FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    if (!name)
        return fail_input(err, "name is required");
    struct drive drive;
    if (drive_fork(call->core, &call->project, call->params[0], name, &drive, err) < 0)
        return -1;
    call_audit_done(call, "drive.fork",
                    JSON("{ss ss}", "target", drive.name, "source", call->params[0]));
    return call_reply(call, drive_answer(call, &drive));
}
