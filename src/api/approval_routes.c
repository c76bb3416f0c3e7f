#include "api/handlers.h"

int handle_approval_ask(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}

int handle_approval_list(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}

int handle_approval_get(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}

int handle_approval_answer(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}

int handle_approval_withdraw(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}
