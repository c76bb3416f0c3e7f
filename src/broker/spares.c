#include "broker/spares.h"

#include "base/text.h"

#define SPARES_MAX 32

struct spares {
    LIST_ENTRY(spares) link;
    struct spares_registry *registry;
    /* Members keep their policy alive, so no later policy's domain can have this address. */
    const struct domain *domain;
    char name[HOST_NAME_SIZE];
    uint16_t port;
    size_t members;

    struct upstream *items[SPARES_MAX];
    size_t count;
};

struct spares *spares_join(struct spares_registry *registry, const struct broker_flow *flow)
{
    HOLD(&registry->mutex);
    struct spares *it = LIST_FIRST(&registry->all);
    while (it && (it->domain != flow->domain || it->port != flow->port ||
                  !text_equal(it->name, flow->name)))
        it = LIST_NEXT(it, link);
    if (!it) {
        it = NEW(struct spares);
        *it = (struct spares){.registry = registry, .domain = flow->domain, .port = flow->port};
        TEXT_COPY(it->name, flow->name);
        LIST_INSERT_HEAD(&registry->all, it, link);
    }
    it->members++;
    return it;
}

static bool was_last_to_leave(struct spares *spares)
{
    HOLD(&spares->registry->mutex);
    if (--spares->members > 0)
        return false;
    LIST_REMOVE(spares, link);
    return true;
}

void spares_leave(struct spares **pointer, bool may_send)
{
    struct spares *spares = TAKE(*pointer);
    if (!spares || !was_last_to_leave(spares))
        return;
    for (size_t i = 0; i < spares->count; i++)
        upstream_close(spares->items[i], may_send);
    free(spares);
}

bool spares_put(struct spares *spares, struct upstream *upstream)
{
    if (!spares || !upstream_is_idle(upstream) || upstream->back->state != BACK_OPEN)
        return false;
    upstream_note_idleness(upstream);
    HOLD(&spares->registry->mutex);
    if (spares->count == SPARES_MAX)
        return false;
    spares->items[spares->count++] = upstream;
    return true;
}

struct upstream *spares_take(struct spares *spares, const char *forward_url, bool offered_h2)
{
    if (!spares)
        return NULL;
    HOLD(&spares->registry->mutex);
    for (size_t i = spares->count; i-- > 0;) {
        struct upstream *upstream = spares->items[i];
        if (upstream_leads_to(upstream, forward_url) && upstream->offered_h2 == offered_h2) {
            spares->items[i] = spares->items[--spares->count];
            return upstream;
        }
    }
    return NULL;
}
