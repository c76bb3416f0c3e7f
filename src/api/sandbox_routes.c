#include "access/access.h"
#include "api/config.h"
#include "api/handlers.h"
#include "api/lists.h"
#include "api/placing.h"
#include "api/shapes.h"
#include "base/text.h"
#include "sandbox/forks.h"
#include "sandbox/ports.h"
#include "sandbox/tags.h"

/* Who gave which secrets and network to a sandbox is worth keeping. */
static json_t *config_for_log(const struct sandbox *sandbox)
{
    return JSON("{ss so* ss*}", "sandbox", sandbox->name, "secrets", row_json(sandbox->secrets),
                "networkId", *sandbox->network_name ? sandbox->network_name : NULL);
}

static json_t *view_for_log(const struct sandbox_view *view)
{
    json_t *details = config_for_log(&view->sandbox);
    json_put_text(details, "session", view->session.id);
    return details;
}

static json_t *start_for_log(const struct sandbox_view *view)
{
    json_t *details = view_for_log(view);
    if (*view->session.snapshot_id)
        json_put_text(details, "snapshot", view->session.snapshot_id);
    return details;
}

static int create_here(struct call *call, struct error *err)
{
    struct sandbox_wish wish;
    auto_view view = {0};
    if (config_decode(call, CONFIG_CREATE, &wish, err) < 0 ||
        sandbox_create(call->core, &call->project, &wish, &view, err) < 0)
        return -1;
    call_audit_done(call, "sandbox.create", start_for_log(&view));
    return call_reply(call, shape_view(call->core, &view));
}

int handle_sandbox_create(struct call *call, struct error *err)
{
    struct sandbox_wish wish;
    if (!call_needs_placing(call))
        return create_here(call, err);
    if (config_decode(call, CONFIG_CREATE, &wish, err) < 0)
        return -1;
    return place_create(call, &wish, NULL, create_here, err);
}

static int fork_here(struct call *call, struct error *err)
{
    const char *source = call->params[0];
    struct sandbox_wish wish;
    auto_view view = {0};
    if (config_decode(call, CONFIG_FORK, &wish, err) < 0 ||
        sandbox_fork(call->core, &call->project, source, &wish, json_bool_at(call->body, "live"),
                     &view, err) < 0)
        return -1;
    json_t *details = start_for_log(&view);
    json_put_text(details, "source", source);
    call_audit_done(call, "sandbox.fork", details);
    return call_reply(call, shape_view(call->core, &view));
}

int handle_sandbox_fork(struct call *call, struct error *err)
{
    struct sandbox_wish wish;
    if (!call_needs_placing(call))
        return fork_here(call, err);
    if (config_decode(call, CONFIG_FORK, &wish, err) < 0)
        return -1;
    return place_create(call, &wish, call->params[0], fork_here, err);
}

static int set_order(const char *sort_by, struct page *page, struct error *err)
{
    static const char *const orders[][2] = {
        {"createdAt", "created_at"},
        {"name", "name"},
        {"statusUpdatedAt", "status_updated_at"},
        {"currentSnapshotId", "snapshot_id"},
    };
    for (size_t i = 0; i < ARRAY_LEN(orders); i++) {
        if (!sort_by || text_equal(sort_by, orders[i][0])) {
            page->order_by = orders[i][1];
            return 0;
        }
    }
    return fail_input(err, "sortBy must be createdAt, name, statusUpdatedAt or currentSnapshotId");
}

static int check_status(const char *status, struct error *err)
{
    static const char *const statuses[] = {"pending", "running", "stopping",    "stopped",
                                           "failed",  "aborted", "snapshotting"};
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
        if (!status || text_equal(status, statuses[i]))
            return 0;
    return fail_input(err, "status \"%.32s\" is not one that a sandbox can have", status);
}

static json_t *shape_row(const struct core *core, const void *row)
{
    return shape_sandbox(row);
}

int handle_sandbox_list(struct call *call, struct error *err)
{
    const char *status = call_query(call, "status"), *tag = call_query(call, "tags");
    const char *prefix = call_query(call, "namePrefix");
    struct page page;
    if (list_begin(call, &page, err) < 0 || set_order(call_query(call, "sortBy"), &page, err) < 0 ||
        check_status(status, err) < 0)
        return -1;
    if (tag && !strchr(tag, ':'))
        return fail_input(err, "tags must be one key:value");

    if (tag)
        tags_filter(&page, call->project.id, tag);
    else
        page_filter(&page, "project_id = ?", DB_TEXT(call->project.id));
    if (status)
        page_filter(&page, "status = ?", DB_TEXT(status));
    /* Every character of a name sorts before "~". */
    const char *past_prefix = PATH("%.200s~", prefix ? prefix : "");
    if (prefix) {
        page_filter(&page, tag ? "tag_name >= ?" : "name >= ?", DB_TEXT(prefix));
        page_filter(&page, tag ? "tag_name < ?" : "name < ?", DB_TEXT(past_prefix));
    }
    return list_reply(call, &sandbox_table, &page, "sandboxes", shape_row, err);
}

static int resume_here(struct call *call, struct error *err)
{
    auto_view view = {0};
    if (sandbox_resume(call->core, &call->project, call->params[0], &view, err) < 0)
        return -1;
    if (view.resumed)
        call_audit_done(call, "sandbox.resume", start_for_log(&view));
    return call_reply(call, shape_view(call->core, &view));
}

int handle_sandbox_get(struct call *call, struct error *err)
{
    const char *name = call->params[0];
    bool resume = false;
    if (call_query_flag(call, "resume", &resume, err) < 0)
        return -1;
    if (resume && token_may_write(&call->token))
        return call_needs_placing(call) ? place_resume(call, name, resume_here, err)
                                        : resume_here(call, err);
    auto_view view = {0};
    if (sandbox_get(call->core, call->project.id, name, &view, err) < 0)
        return -1;
    /* Clients ask to resume by default, which to a reader of a running sandbox means nothing. */
    if (resume && view.session.stopped_at && call_require_write(call, err) < 0)
        return -1;
    return call_reply(call, shape_view(call->core, &view));
}

int handle_sandbox_update(struct call *call, struct error *err)
{
    struct sandbox_wish wish;
    auto_sandbox sandbox = {0};
    if (config_decode(call, CONFIG_UPDATE, &wish, err) < 0)
        return -1;
    int result =
        sandbox_update(call->core, call->project.id, call->params[0], &wish, &sandbox, err);
    json_t *details = config_for_log(&sandbox);
    if (wish.snapshot_id)
        json_put_text(details, "snapshot", wish.snapshot_id);
    if (call_audit_synced(call, "sandbox.update", details, result, err) < 0)
        return -1;
    return call_reply(call, JSON("{so so}", "sandbox", shape_sandbox(&sandbox), "routes",
                                 ports_routes(call->core, &sandbox)));
}

int handle_sandbox_delete(struct call *call, struct error *err)
{
    bool with_snapshots = false;
    auto_view view = {0};
    if (call_query_flag(call, "deleteOrphanSnapshots", &with_snapshots, err) < 0 ||
        sandbox_delete(call->core, call->project.id, call->params[0], with_snapshots, &view, err) <
            0)
        return -1;
    call_audit_done(call, "sandbox.delete", view_for_log(&view));
    return call_reply(call, JSON("{so}", "sandbox", shape_sandbox(&view.sandbox)));
}
