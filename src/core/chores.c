#include "core/chores.h"

#include "base/log.h"
#include "core/disk_level.h"
#include "core/images.h"
#include "core/quotas.h"
#include "core/retention.h"
#include "core/webhooks.h"

#define PERIOD_MS 500

static void *do_chores(void *core)
{
    static int (*const chores[])(struct core *, struct error *) = {
        webhooks_raise,
        webhooks_deliver,
        quota_enforce_storage,
        retention_expire_snapshots,
        retention_remove_stranded,
        retention_remove_logs,
        retention_forget_snapshots,
        images_chore,
        disk_level_chore,
    };
    bool failing[ARRAY_LEN(chores)] = {0};
    for (;; sleep_ms(PERIOD_MS)) {
        for (size_t i = 0; i < ARRAY_LEN(chores); i++) {
            struct error err;
            bool failed = chores[i](core, &err) < 0;
            if (failed && !failing[i])
                log_line("a background task fails: %s", err.message);
            failing[i] = failed;
        }
    }
    return NULL;
}

int chores_start(struct core *core, struct error *err)
{
    return thread_start(do_chores, core, NULL) < 0 ? fail_internal(err, "start a thread: %m") : 0;
}
