#include "cluster/vigil.h"

#include "base/text.h"
#include "cluster/roster.h"
#include "peer/peers.h"

struct sighting {
    struct node node;
    int64_t silent_ms;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sighting *sightings; /* of the present nodes, by id */
static size_t count;
static int64_t observed_at;

static int compare_ids(const void *id, const void *sighting)
{
    return strcmp(id, ((const struct sighting *)sighting)->node.id);
}

void vigil_observe(struct core *core, int64_t credit_max_ms)
{
    auto_rows nodes = {0};
    roster_list(core, &nodes);
    struct sighting *fresh = must(calloc(nodes.count + 1, sizeof *fresh));
    size_t fresh_count = 0;
    HOLD(&lock);
    int64_t now = monotonic_ms(), credit = observed_at ? MIN(now - observed_at, credit_max_ms) : 0;
    for (size_t i = 0; i < nodes.count; i++) {
        const struct node *node = db_rows_at(&nodes, i);
        const struct sighting *last =
            count ? bsearch(node->id, sightings, count, sizeof *last, compare_ids) : NULL;
        if (text_equal(node->id, core->node_id))
            continue;
        bool is_silent = last && last->node.beat == node->beat && last->node.term == node->term;
        if (node_is_present(node))
            fresh[fresh_count++] =
                (struct sighting){*node, is_silent ? last->silent_ms + credit : 0};
        else if (last)
            peers_hang_up(core->peers, node->id);
    }
    free(sightings);
    sightings = fresh;
    count = fresh_count;
    observed_at = now;
}

void vigil_reset(void)
{
    HOLD(&lock);
    observed_at = 0;
    for (size_t i = 0; i < count; i++)
        sightings[i].silent_ms = 0;
}

bool vigil_suspects(const char *node_id)
{
    HOLD(&lock);
    const struct sighting *it =
        count ? bsearch(node_id, sightings, count, sizeof *it, compare_ids) : NULL;
    return it && it->silent_ms > it->node.lease_ms / 3;
}

void vigil_list_silent(struct buf *into)
{
    HOLD(&lock);
    for (size_t i = 0; i < count; i++)
        if (sightings[i].silent_ms >= 2 * sightings[i].node.lease_ms)
            buf_add(into, &sightings[i].node, sizeof(struct node));
}
