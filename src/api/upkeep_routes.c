#include "api/upkeep_routes.h"

#include "access/access.h"
#include "upkeep/upkeep.h"

static int reply(struct call *call, json_t *report)
{
    return report ? call_reply(call, report) : -1;
}

int handle_storage_measure(struct call *call, struct error *err)
{
    bool wants_all = token_is_admin(&call->token) && !call_query(call, "project") &&
                     !call_query(call, "projectId");
    return reply(call, upkeep_measure(call->core, wants_all ? NULL : &call->project, err));
}

int handle_storage_collect(struct call *call, struct error *err)
{
    /* Afterwards, as it must work on a disk that is too full for the log. */
    json_t *report = upkeep_collect(call->core, err);
    call_audit_done(call, "storage.gc", NULL);
    return reply(call, report);
}

int handle_storage_check(struct call *call, struct error *err)
{
    return reply(call, upkeep_check(call->core, err));
}
