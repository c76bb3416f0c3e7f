#include "api/handlers.h"

int handle_backup(struct call *call, struct error *err)
{
    return fail(err, 501, "unavailable", "not built yet");
}
