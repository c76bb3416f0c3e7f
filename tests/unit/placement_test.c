#include "unit.h"

#include "capacity/placement.h"
#include "cluster/roster.h"
#include "cluster/vigil.h"

#define ROOM (100 * GIB)
#define SIZE GIB

static struct core core;
static struct error err;

static int open_core(void **state)
{
    if (scratch_enter(state) < 0)
        return -1;
    core.store = store_open("sandlot.db", &err);
    TEXT_COPY(core.node_id, "self");
    if (!core.roster)
        roster_open(&core);
    return core.store ? 0 : -1;
}

static int close_core(void **state)
{
    store_close(&core.store);
    return scratch_leave(state);
}

static void insert(const struct db_table *table, const void *row)
{
    auto_db db = store_begin(core.store, &err);
    assert_ok(db_insert(db, table, row, &err));
    assert_ok(roster_refresh(&core, db, &err));
    assert_ok(db_commit(db, &err));
}

static void add_node(const char *id, const char *region, const char *status, int64_t percent_used)
{
    struct node node = {.promised_memory = ROOM / 100 * percent_used, .disk_room = INT64_MAX};
    node.memory_room = ROOM - node.promised_memory;
    TEXT_COPY(node.id, id);
    TEXT_COPY(node.region, region);
    TEXT_COPY(node.status, status);
    insert(&node_table, &node);
}

static json_t *choose(const char *regions, const char *layer_id)
{
    auto_placement_wish wish = {parse_json(regions), {.memory = SIZE, .disk = SIZE}};
    TEXT_COPY(wish.layer_id, layer_id);
    auto_strings ids = {0};
    assert_ok(placement_choose(&core, &wish, &ids, &err));
    json_t *chosen = json_array();
    for (size_t i = 0; i < ids.count; i++)
        json_array_append_new(chosen, json_string(ids.items[i]));
    return chosen;
}

#define assert_chosen(regions, layer_id, expected)                                                 \
    do {                                                                                           \
        auto_json *chosen = choose(regions, layer_id);                                             \
        assert_json(chosen, expected);                                                             \
    } while (0)

static void regions_come_in_their_order_and_full_nodes_last_in_each(void **state)
{
    add_node("full", "east", NODE_READY, 100);
    add_node("busy", "east", NODE_READY, 90);
    add_node("calm", "east", NODE_READY, 50);
    add_node("idle", "west", NODE_READY, 0);
    add_node("far", "north", NODE_READY, 0);
    assert_chosen("['east', 'west']", "", "['calm', 'busy', 'full', 'idle']");
    assert_chosen("['west', 'east']", "", "['idle', 'calm', 'busy', 'full']");
    assert_chosen("['south']", "", "[]");
}

static void only_ready_nodes_are_asked(void **state)
{
    static const char *const statuses[] = {NODE_DRAINING, NODE_DRAINED, NODE_LEFT, NODE_LOST};
    for (EACH(status, statuses))
        add_node(*status, "east", *status, 0);
    add_node("self", "east", NODE_DRAINING, 0);
    add_node("ready", "east", NODE_READY, 99);
    assert_chosen("['east']", "", "['ready']");
}

static void a_holder_is_preferred_unless_it_is_much_busier(void **state)
{
    add_node("idle", "east", NODE_READY, 0);
    add_node("holder", "east", NODE_READY, 20);
    add_node("swamped", "east", NODE_READY, 60);
    insert(&layer_table, &(struct layer){.id = "near", .file = "near", .node_id = "holder"});
    insert(&layer_table, &(struct layer){.id = "hot", .file = "hot", .node_id = "swamped"});
    assert_chosen("['east']", "near", "['holder', 'idle', 'swamped']");
    assert_chosen("['east']", "hot", "['idle', 'holder', 'swamped']");
}

static void among_equals_a_start_stays_where_it_was_asked(void **state)
{
    add_node("other", "east", NODE_READY, 0);
    add_node("self", "east", NODE_READY, 0);
    assert_chosen("['east']", "", "['self', 'other']");
    /* The first one counts, though the roster is not refreshed. */
    assert_chosen("['east']", "", "['other', 'self']");
}

static void a_silent_node_is_asked_last(void **state)
{
    add_node("silent", "east", NODE_READY, 0);
    add_node("self", "east", NODE_READY, 100);
    /* Its lease is 0, so any time is too long. */
    vigil_observe(&core, INT64_MAX);
    sleep_ms(2);
    vigil_observe(&core, INT64_MAX);
    assert_chosen("['east']", "", "['self', 'silent']");
    vigil_reset();
    assert_chosen("['east']", "", "['silent', 'self']");
}

static void a_burst_between_two_refreshes_is_spread(void **state)
{
    enum {
        NODES = 50,
        EACH_GETS = 20
    };
    for (int i = 0; i < NODES; i++)
        add_node(PATH("%d", i), "east", NODE_READY, 0);
    int counts[NODES] = {0};
    for (int i = 0; i < NODES * EACH_GETS; i++) {
        auto_json *chosen = choose("['east']", "");
        counts[strtol(json_string_value(json_array_get(chosen, 0)), NULL, 10)]++;
    }
    /* Chance alone would give some node 30; the best of three stays within one or two. */
    for (EACH(count, counts))
        check(*count <= EACH_GETS + 5, "a node got %d", *count);
}

#define TEST_WITH_CORE(function) cmocka_unit_test_setup_teardown(function, open_core, close_core)

RUN_TESTS(TEST_WITH_CORE(regions_come_in_their_order_and_full_nodes_last_in_each),
          TEST_WITH_CORE(only_ready_nodes_are_asked),
          TEST_WITH_CORE(a_holder_is_preferred_unless_it_is_much_busier),
          TEST_WITH_CORE(among_equals_a_start_stays_where_it_was_asked),
          TEST_WITH_CORE(a_silent_node_is_asked_last),
          TEST_WITH_CORE(a_burst_between_two_refreshes_is_spread))
