/* Reports on the server: its status, usage and audit log. */
#include <inttypes.h>

#include "access/access.h"
#include "access/audit.h"
#include "api/handlers.h"
#include "api/lists.h"
#include "api/shapes.h"
#include "base/text.h"
#include "capacity/usage.h"
#include "cluster/roster.h"
#include "core/disk_level.h"
#include "core/isolation.h"
#include "supply/pool.h"

#define AUDIT_LIMIT_DEFAULT 100

int handle_health(struct call *call, struct error *err)
{
    return call_reply(call, json_object());
}

/* Returns NULL on one machine. */
static json_t *describe_node(const struct core *core)
{
    struct node node = {0};
    if (!in_cluster(core) || roster_find(core, core->node_id, &node, &(struct error){0}) <= 0)
        return NULL;
    return JSON("{ss ss ss ss}", "id", node.id, "name", node.name, "region", node.region, "status",
                node.status);
}

int handle_status(struct call *call, struct error *err)
{
    struct pool_report report = pool_report(call->core);
    enum isolation isolation = isolation_for(&call->core->host, NULL);
    const struct engine *engine =
        isolation == ISOLATION_CONTAINER ? &engine_container : call->core->host.engine;
    json_t *pool = json_object();
    json_put_int(pool, "ready", report.ready);
    json_put_int(pool, "wanted", report.wanted);
    json_put_int(pool, "hits", report.hits);
    json_put_int(pool, "misses", report.misses);
    struct disk_level level = disk_level_read(&call->core->host);
    json_t *disk = JSON("{sI sI sI sb}", "freeBytes", (json_int_t)level.free, "totalBytes",
                        (json_int_t)level.total, "reserveBytes", (json_int_t)level.reserve, "low",
                        level.is_low);
    return call_reply(call,
                      JSON("{ss ss ss so so ss sb so so*}", "version", SANDLOT_VERSION, "isolation",
                           isolation_name(isolation), "engine", engine ? engine->name : "undecided",
                           "pool", pool, "token", shape_token(&call->token, call->project.name),
                           "project", call->project.name, "network", call->core->host.networked,
                           "disk", disk, "node", describe_node(call->core)));
}

int handle_usage(struct call *call, struct error *err)
{
    const char *by = call_query(call, "by");
    struct usage_query query = {
        .until = INT64_MAX,
        .by_sandbox = by && text_equal(by, "sandbox"),
        .by_day = by && text_equal(by, "day"),
        .by_tag = by ? text_after(by, "tag:") : NULL,
    };
    if (by && !query.by_sandbox && !query.by_day && !(query.by_tag && *query.by_tag) &&
        !text_equal(by, "project"))
        return fail_input(err, "by must be project, sandbox, day or tag:KEY");
    auto_rows projects = {0};
    if (call_query_int(call, "since", 0, INT64_MAX, &query.since, err) < 0 ||
        call_query_int(call, "until", 0, INT64_MAX, &query.until, err) < 0 ||
        access_list_projects(call->core, &call->token, &projects, err) < 0)
        return -1;
    auto_json *totals = json_array();
    for (size_t i = 0; i < projects.count; i++) {
        const struct project *project = db_rows_at(&projects, i);
        if (call_covers(call, project) && usage_sum(call->core, project, &query, totals, err) < 0)
            return -1;
    }
    return call_reply(call, JSON("{sO}", "usage", totals));
}

int handle_audit(struct call *call, struct error *err)
{
    struct audit_query query = {0};
    int64_t limit = AUDIT_LIMIT_DEFAULT;
    if (call_query_int(call, "since", 0, INT64_MAX, &query.since, err) < 0 ||
        call_query_int(call, "cursor", 0, INT64_C(1) << 40, &query.offset, err) < 0 ||
        call_query_int(call, "limit", 1, LIST_LIMIT_MAX, &limit, err) < 0)
        return -1;
    auto_json *ids = call_covered_ids(call, err);
    if (!ids)
        return -1;
    /* An admin also sees what belongs to no project, or to a deleted one. */
    query.project_ids = token_is_admin(&call->token) && !call_names_project(call) ? NULL : ids;
    query.limit = (size_t)limit;
    auto_json *events = json_array();
    if (audit_read(call->core, &query, events, err) < 0)
        return -1;
    json_t *next = query.offset < 0 ? json_null() : json_sprintf("%" PRId64, query.offset);
    return call_reply(call, JSON("{sO s{si so}}", "events", events, "pagination", "count",
                                 (int)json_array_size(events), "next", next));
}
