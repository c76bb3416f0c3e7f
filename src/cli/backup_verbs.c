#include "cli/verbs.h"

static int run(const struct home *home, const struct args *args, struct error *err)
{
    return fail_input(err, "not built yet");
}

const struct verb verb_backup = {.name = "backup", .summary = "Not built yet", .run = run};

const struct verb verb_restore = {.name = "restore", .summary = "Not built yet", .run = run};
