#include "api/handlers.h"

int handle_healthz(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}

int handle_metrics(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}

int handle_stats(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}

int handle_sandbox_stats(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}
