#include "cli/verbs.h"

static int run(const struct home *home, const struct args *args, struct error *err)
{
    return fail_input(err, "not built yet");
}

const struct verb verb_mcp = {.name = "mcp", .summary = "Not built yet", .run = run};
