#include "storage/compaction_plan.h"

#include "base/text.h"

/* From this depth on, runs up to CHEAP_BYTES are merged. */
#define DEPTH_SMALL 4
#define CHEAP_BYTES (16 * MIB)
/* From this depth on, runs of any size are. */
#define DEPTH_LARGE 8
/* From this depth on, what a fork inherits is merged at its top, once for all forks. */
#define DEPTH_INHERITED 6
/* Layers that differ by less than this are of one tier. */
#define TIER_SLACK (2 * MIB)

/* All that lies below `part` counts as one layer. */
static struct run choose_within(struct run part, bool has_base)
{
    size_t depth = part.count + has_base, count = 1;
    int64_t above = part.layers[part.count - 1].size_bytes;
    for (size_t taken = 2; depth >= DEPTH_SMALL && taken <= part.count; taken++) {
        int64_t size = part.layers[part.count - taken].size_bytes;
        if (size <= above + TIER_SLACK && (depth >= DEPTH_LARGE || above + size <= CHEAP_BYTES))
            count = taken;
        above += size;
    }
    if (depth > DEPTH_MAX)
        count = MAX(count, depth - DEPTH_MAX + 1);
    /* A long run is merged in steps, from its bottom. */
    return (struct run){part.layers + part.count - count, count > 1 ? MIN(count, RUN_MAX) : 0};
}

struct run compaction_choose(struct run chain)
{
    if (chain.count == 0)
        return chain;
    const struct layer *top = &chain.layers[chain.count - 1];
    size_t inherited = chain.count - 1;
    while (inherited > 0 && text_equal(chain.layers[inherited - 1].sandbox_id, top->sandbox_id) &&
           text_equal(chain.layers[inherited - 1].drive_id, top->drive_id))
        inherited--;
    if (inherited >= DEPTH_INHERITED) {
        struct run run = choose_within((struct run){chain.layers, inherited}, false);
        if (run.count > 0)
            return run;
    }
    return choose_within((struct run){chain.layers + inherited, chain.count - inherited},
                         inherited > 0);
}
