#include "core/machine_cgroups.h"

#include "base/text.h"
#include "core/keepers.h"
#include "egress/egress.h"

#define EXIT_MS 5000

static _Atomic bool may_be_left = true;

static bool try_remove(const struct core *core, const char *id)
{
    struct cgroup gateway = cgroup_child(&core->host.cgroup, PATH("%s" EGRESS_CGROUP_SUFFIX, id));
    return machine_remove_cgroups(&core->host.cgroup, id) && cgroup_remove(&gateway);
}

void machine_cgroups_remove(const struct core *core, const char *session_id)
{
    for (int64_t until = deadline_in(EXIT_MS); !try_remove(core, session_id); sleep_ms(5)) {
        if (monotonic_ms() >= until) {
            may_be_left = true;
            return;
        }
    }
}

static void sweep(const struct core *core, const char *folder)
{
    auto_strings names = {0};
    if (*folder && dir_list(folder, &names) < 0)
        return;
    for (size_t i = 0; i < names.count; i++) {
        char *id = names.items[i];
        id[strcspn(id, "-")] = '\0';
        if (id_is_valid(SESSION_ID_PREFIX, id) && keeper_is_gone(core, id) && !try_remove(core, id))
            may_be_left = true;
    }
}

int machine_cgroups_chore(struct core *core, struct error *err)
{
    if (!may_be_left)
        return 0;
    may_be_left = false;
    sweep(core, core->host.cgroup.tree);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        sweep(core, core->host.cgroup.dirs[i]);
    return 0;
}
