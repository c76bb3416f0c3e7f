/* What a sandbox's network did. */
#include "api/handlers.h"
#include "api/lists.h"
#include "sandbox/retention.h"
#include "sandbox/traffic.h"

int handle_network_log(struct call *call, struct error *err)
{
    int64_t limit = LIST_LIMIT_MAX;
    auto_view view = {0};
    if (call_query_int(call, "limit", 1, LIST_LIMIT_MAX, &limit, err) < 0 ||
        sandbox_get(call->core, call->project.id, call->params[0], &view, err) < 0 ||
        retention_check_logs(&view.session, err) < 0)
        return -1;
    json_t *page = traffic_log(call->core, &view, call_query(call, "cursor"), (size_t)limit, err);
    return page ? call_reply(call, page) : -1;
}

int handle_network_suggestion(struct call *call, struct error *err)
{
    auto_view view = {0};
    if (sandbox_get(call->core, call->project.id, call->params[0], &view, err) < 0 ||
        retention_check_logs(&view.session, err) < 0)
        return -1;
    json_t *suggestion = traffic_suggest(call->core, &view.sandbox, err);
    return suggestion ? call_reply(call, suggestion) : -1;
}
