#include "capacity/placement.h"

#include "base/text.h"
#include "cluster/roster.h"
#include "cluster/vigil.h"

/*
 * Of a region's nodes a few are drawn by chance, and the least loaded goes first. If all who place
 * took the least loaded of all, they would rush at one node until their rosters caught up.
 */
#define DRAWN 3
#define ASKED_MAX 4
#define HOLDERS_MAX 16
/* How much more of its room a node may have given away, and yet be preferred. */
#define HOLDER_BONUS 0.25
#define SELF_BONUS 1e-6
/* It may have room by now, so it is asked before the next region is. */
#define FULL_PENALTY 2.0
/* A dead node's load stands still, so it would soon be first, and cost each start a timeout. */
#define SILENT_PENALTY 4.0

struct holder {
    char node_id[ID_SIZE];
};

struct candidate {
    char id[ID_SIZE];
    double cost;
};

/* A fair sample of a stream. */
struct draw {
    struct candidate kept[DRAWN];
    size_t seen;
};

struct search {
    const struct core *core;
    const struct placement_wish *wish;
    const char *region;
    const struct db_rows *holders;
    uint64_t random;
    struct draw with_room, full;
    struct candidate chosen[HOLDERS_MAX + 1 + 2 * DRAWN];
    size_t count;
};

void placement_wish_free(struct placement_wish *wish)
{
    json_decref(TAKE(wish->regions));
}

/* Whoever has the top layer has used it, and so most likely has those below it too. */
static int list_holders(struct core *core, const char *layer_id, struct db_rows *into,
                        struct error *err)
{
    static const struct db_column column = {"node_id", DB_SHORT_TEXT, 0, ID_SIZE};
    static const struct db_table holders = {
        "(SELECT node_id FROM layers WHERE id = $1 UNION SELECT copies.node_id FROM copies"
        " JOIN layers ON layers.file = copies.file WHERE layers.id = $1) holders",
        sizeof(struct holder), &column, 1};
    auto_db db = store_read(core->store);
    return db_list(db, &holders, "LIMIT $2", DB_ARGS(DB_TEXT(layer_id), DB_INT(HOLDERS_MAX)), into,
                   err);
}

static bool is_holder(const struct search *search, const char *id)
{
    for (size_t i = 0; i < search->holders->count; i++)
        if (text_equal(db_rows_at(search->holders, i), id))
            return true;
    return false;
}

static uint64_t next_random(struct search *search)
{
    search->random = search->random * 6364136223846793005 + 1442695040888963407;
    return search->random >> 33;
}

static void consider(const struct node *node, void *context)
{
    struct search *search = context;
    if (!text_equal(node->region, search->region) || !text_equal(node->status, NODE_READY))
        return;
    const struct grant *grant = &search->wish->grant;
    bool has_room = node->memory_room >= grant->memory && node->disk_room >= grant->disk;
    bool holds = is_holder(search, node->id), is_self = text_equal(node->id, search->core->node_id);
    int64_t capacity = MAX(1, node->promised_memory + MAX(0, node->memory_room));
    struct candidate candidate = {.cost = (double)node->promised_memory / (double)capacity +
                                          (has_room ? 0 : FULL_PENALTY) -
                                          (holds ? HOLDER_BONUS : 0) - (is_self ? SELF_BONUS : 0)};
    struct candidate *place = &search->chosen[search->count];
    if (holds || is_self) {
        search->count++;
    } else {
        struct draw *draw = has_room ? &search->with_room : &search->full;
        size_t at = draw->seen < DRAWN ? draw->seen : next_random(search) % (draw->seen + 1);
        draw->seen++;
        if (at >= DRAWN)
            return;
        place = &draw->kept[at];
    }
    *place = candidate;
    TEXT_COPY(place->id, node->id);
}

static void add_drawn(struct search *search, const struct draw *draw)
{
    for (size_t i = 0; i < MIN(draw->seen, DRAWN); i++)
        search->chosen[search->count++] = draw->kept[i];
}

static int compare_costs(const void *a, const void *b)
{
    double first = ((const struct candidate *)a)->cost,
           second = ((const struct candidate *)b)->cost;
    return (first > second) - (first < second);
}

int placement_choose(struct core *core, const struct placement_wish *wish, struct strings *into,
                     struct error *err)
{
    auto_rows holders = {0};
    if (*wish->layer_id && list_holders(core, wish->layer_id, &holders, err) < 0)
        return -1;
    size_t first = into->count;
    for (size_t i = 0; i < json_array_size(wish->regions); i++) {
        const char *region = json_string_value(json_array_get(wish->regions, i));
        struct search search = {core, wish, region, &holders};
        random_fill(&search.random, sizeof search.random);
        roster_visit(core, consider, &search);
        add_drawn(&search, &search.with_room);
        add_drawn(&search, &search.full);
        for (struct candidate *it = search.chosen; it < search.chosen + search.count; it++)
            it->cost += vigil_suspects(it->id) ? SILENT_PENALTY : 0;
        qsort(search.chosen, search.count, sizeof *search.chosen, compare_costs);
        for (size_t j = 0; j < MIN(search.count, ASKED_MAX); j++)
            strings_add(into, search.chosen[j].id);
    }
    if (into->count > first)
        roster_charge(core, into->items[first], wish->grant.memory, wish->grant.disk);
    return 0;
}
