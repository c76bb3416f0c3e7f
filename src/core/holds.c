#include "core/holds.h"

#include "base/text.h"

struct name_hold {
    struct name_hold *next;
    struct core *core;
    const char *scope, *name;
};

static bool is_held(const struct core *core, const char *scope, const char *name)
{
    for (const struct name_hold *it = core->held_names; it; it = it->next)
        if (text_equal(it->name, name) && text_equal(it->scope, scope))
            return true;
    return false;
}

struct name_hold *name_acquire(struct core *core, const char *scope, const char *name)
{
    struct name_hold *hold = NEW(struct name_hold);
    HOLD(&core->lock);
    while (is_held(core, scope, name))
        pthread_cond_wait(&core->changed, &core->lock);
    *hold = (struct name_hold){core->held_names, core, scope, name};
    return core->held_names = hold;
}

void name_release(struct name_hold **hold)
{
    struct core *core = (*hold)->core;
    HOLD(&core->lock);
    struct name_hold **link = &core->held_names;
    while (*link != *hold)
        link = &(*link)->next;
    *link = (*hold)->next;
    free(*hold);
    pthread_cond_broadcast(&core->changed);
}
