/* Routes of Sandlot's own, under /sandlot. */
#include "api/handlers.h"
#include "core/pool.h"

int handle_server_status(struct call *call, struct error *err)
{
    struct pool_report report = pool_report(call->core);
    json_t *pool = json_object();
    json_put_int(pool, "ready", report.ready[POOL_BLANK] + report.ready[POOL_BARE]);
    json_put_int(pool, "wanted", report.wanted[POOL_BLANK] + report.wanted[POOL_BARE]);
    json_put_int(pool, "hits", report.hits);
    json_put_int(pool, "misses", report.misses);
    return call_reply(call, JSON("{ss ss so}", "version", SANDLOT_VERSION, "engine",
                                 call->core->host.choice.engine->name, "pool", pool));
}
