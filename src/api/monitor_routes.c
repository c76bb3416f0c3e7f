/* For those who watch the server: its health, its metrics, and what sandboxes are using. */
#include "api/handlers.h"
#include "capacity/readings.h"
#include "capacity/stats.h"
#include "http/reply.h"
#include "node/health.h"
#include "node/scrape.h"
#include "sandbox/sandboxes.h"

int handle_healthz(struct call *call, struct error *err)
{
    return health_check(call->core, err) < 0 ? -1 : call_reply(call, JSON("{ss}", "status", "ok"));
}

int handle_metrics(struct call *call, struct error *err)
{
    auto_buf text = {0};
    if (scrape_write(call->core, &text, err) < 0)
        return -1;
    http_reply(call->conn, 200, "text/plain; version=0.0.4; charset=utf-8", "", buf_bytes(&text));
    return 0;
}

int handle_stats(struct call *call, struct error *err)
{
    auto_json *project_ids = call_covered_ids(call, err);
    json_t *reply = project_ids ? readings_of_projects(call->core, project_ids, err) : NULL;
    return reply ? call_reply(call, reply) : -1;
}

int handle_sandbox_stats(struct call *call, struct error *err)
{
    int64_t since = 0;
    auto_view view = {0};
    if (call_query_int(call, "since", 0, INT64_MAX, &since, err) < 0 ||
        sandbox_get(call->core, call->project.id, call->params[0], &view, err) < 0)
        return -1;
    json_t *samples = readings_of_session(call->core, &view.session, since);
    json_t *reply = JSON("{ss sb}", "sessionId", view.session.id, "running", samples != NULL);
    stats_put_size(reply, view.session.vcpus);
    json_object_set_new(reply, "samples", samples ? samples : json_array());
    return call_reply(call, reply);
}
