#include "api/fields.h"
#include "api/handlers.h"
#include "api/lists.h"
#include "api/shapes.h"
#include "base/text.h"
#include "sandbox/capture.h"
#include "storage/lineage.h"
#include "storage/snapshots.h"

/* Each node of a tree may bring nine siblings. */
#define TREE_LIMIT_MAX 100

int handle_snapshot_take(struct call *call, struct error *err)
{
    struct live_capture capture = {.expiration = EXPIRATION_UNSET};
    bool live = false;
    const struct field fields[] = {
        {"expiration", FIELD_LIFETIME, &capture.expiration, 0, 0},
        {"live", FIELD_BOOL, &live, 0, 0},
    };
    struct session *session = &call->session;
    bool was_running = !session->stopped_at;
    auto_snapshot snapshot = {0};
    if (FIELDS_DECODE(call->body, fields, err) < 0 ||
        (live ? capture_live(call->core, session, &capture, &snapshot, err)
              : capture_stopping(call->core, session, capture.expiration, &snapshot, err)) < 0)
        return -1;
    if (was_running)
        call_audit_done(call, "snapshot.create", JSON("{ss}", "target", snapshot.id));

    json_t *reply = JSON("{so so}", "snapshot", shape_snapshot(call->core, &snapshot), "session",
                         shape_session(call->core, session));
    if (live)
        json_put_int(reply, "pausedUs", capture.paused_us);
    return call_reply(call, reply);
}

static json_t *shape_row(const struct core *core, const void *row)
{
    return shape_snapshot(core, row);
}

int handle_snapshot_list(struct call *call, struct error *err)
{
    const char *name = call_query(call, "name");
    struct page page;
    if (list_begin(call, &page, err) < 0)
        return -1;
    page_filter(&page, "project_id = ?", DB_TEXT(call->project.id));
    if (name)
        page_filter(&page, "sandbox_name = ?", DB_TEXT(name));
    return list_reply(call, &snapshot_table, &page, "snapshots", shape_row, err);
}

int handle_snapshot_get(struct call *call, struct error *err)
{
    return call_reply(call, JSON("{so}", "snapshot", shape_snapshot(call->core, &call->snapshot)));
}

int handle_snapshot_delete(struct call *call, struct error *err)
{
    bool existed = text_equal(call->snapshot.status, "created");
    if (snapshot_delete(call->core, call->params[0], &call->snapshot, err) < 0)
        return -1;
    if (existed)
        call_audit_done(call, "snapshot.delete", JSON("{ss}", "target", call->snapshot.id));
    return handle_snapshot_get(call, err);
}

static json_t *shape_node(const struct core *core, struct db *db, const struct snapshot *snapshot,
                          struct error *err)
{
    auto_rows rows = {0};
    if (lineage_siblings(db, snapshot, &rows, err) < 0)
        return NULL;
    size_t shown = MIN(rows.count, SIBLINGS_MAX);
    json_t *siblings = json_array();
    for (size_t i = 0; i < shown; i++)
        json_array_append_new(siblings, shape_snapshot(core, db_rows_at(&rows, i)));
    return JSON("{so so so}", "snapshot", shape_snapshot(core, snapshot), "siblings", siblings,
                "count", json_sprintf("%zu%s", shown + 1, rows.count > shown ? "+" : ""));
}

/* A page leaves out its anchor, so that its last node can be the next page's. */
static json_t *walk(const struct core *core, struct db *db, struct snapshot *at,
                    const struct page *page, struct error *err)
{
    auto_json *anchor = shape_node(core, db, at, err);
    auto_json *nodes = json_array();
    if (!anchor)
        return NULL;
    char last[ID_SIZE] = "";
    int more;
    while ((more = lineage_step(db, at, page->ascending, err)) > 0 &&
           json_array_size(nodes) < (size_t)page->limit) {
        if (json_array_append_new(nodes, shape_node(core, db, at, err)) < 0)
            return NULL;
        TEXT_COPY(last, at->id);
    }
    if (more < 0)
        return NULL;
    return JSON("{sO sO s{si ss?}}", "snapshots", nodes, "anchor", anchor, "pagination", "count",
                (int)json_array_size(nodes), "next", more ? last : NULL);
}

int handle_snapshot_tree(struct call *call, struct error *err)
{
    const char *id = call_query(call, "snapshotId");
    struct page page;
    if (list_begin(call, &page, err) < 0)
        return -1;
    if (!id)
        return fail_input(err, "snapshotId is required");
    page.limit = MIN(page.limit, TREE_LIMIT_MAX);

    auto_snapshot anchor = {0};
    auto_db db = store_read(call->core->store);
    int found = db_get_by_key(db, &snapshot_table, id, &anchor, err);
    if (found < 0)
        return -1;
    if (!text_equal(anchor.project_id, call->project.id))
        return fail_missing(err, "there is no snapshot %.64s", id);
    json_t *tree = walk(call->core, db, &anchor, &page, err);
    db_release(&db);
    return tree ? call_reply(call, tree) : -1;
}
