#include "unit.h"

#include "supply/pool_demand.h"

#define MEMORY_MS 600000
#define auto_demand CLEANUP(demand_close) struct demand

static void note_starts(struct demand *demand, int count, int64_t now)
{
    for (int i = 0; i < count; i++)
        demand_note_start(demand, now);
}

/* The clock starts with the host, so it may be younger than the memory. */
static void nothing_is_wanted_before_a_start(void **state)
{
    for (int64_t memory_ms = 0; memory_ms <= MEMORY_MS; memory_ms += MEMORY_MS) {
        auto_demand demand = {0};
        demand_open(&demand, 4, memory_ms);
        assert_int_equal(demand_wanted(&demand, 0), 0);
        assert_int_equal(demand_next_fall(&demand, 0), NO_DEADLINE);
        demand_note_start(&demand, 0);
        assert_int_equal(demand_wanted(&demand, 0), 1);
    }
}

static void a_burst_is_wanted_up_to_the_most(void **state)
{
    for (int64_t most = 0; most <= 4; most++) {
        auto_demand demand = {0};
        demand_open(&demand, most, MEMORY_MS);
        for (int64_t count = 1; count <= 6; count++) {
            demand_note_start(&demand, count);
            assert_int_equal(demand_wanted(&demand, count), MIN(count, most));
        }
    }
}

static void starts_a_window_apart_need_one_machine(void **state)
{
    auto_demand demand = {0};
    demand_open(&demand, 4, MEMORY_MS);
    int64_t now = 0;
    for (int i = 0; i < 10; i++)
        demand_note_start(&demand, now += DEMAND_WINDOW_MS);
    assert_int_equal(demand_wanted(&demand, now), 1);
    demand_note_start(&demand, now += DEMAND_WINDOW_MS - 1);
    assert_int_equal(demand_wanted(&demand, now), 2);
}

static void each_need_is_forgotten_in_its_turn(void **state)
{
    static const struct {
        int64_t at;
        int starts;
    } bursts[] = {{100000, 4}, {200000, 2}, {300000, 1}};
    auto_demand demand = {0};
    demand_open(&demand, 8, MEMORY_MS);
    for (EACH(it, bursts))
        note_starts(&demand, it->starts, it->at);
    int64_t now = 300000;
    for (EACH(it, bursts)) {
        assert_int_equal(demand_wanted(&demand, now), it->starts);
        now = demand_next_fall(&demand, now);
        assert_int_equal(now, it->at + MEMORY_MS);
        assert_int_equal(demand_wanted(&demand, now - 1), it->starts);
    }
    assert_int_equal(demand_wanted(&demand, now), 0);
    assert_int_equal(demand_next_fall(&demand, now), NO_DEADLINE);
}

static void a_filled_one_falls_to_what_was_needed_since(void **state)
{
    auto_demand demand = {0};
    demand_open(&demand, 4, MEMORY_MS);
    demand_fill(&demand, 5);
    demand_note_start(&demand, 6);
    assert_int_equal(demand_wanted(&demand, MEMORY_MS + 4), 4);
    assert_int_equal(demand_wanted(&demand, MEMORY_MS + 5), 1);
}

static void with_no_limit_nothing_is_forgotten(void **state)
{
    auto_demand demand = {0};
    demand_open(&demand, 4, 0);
    note_starts(&demand, 3, 5);
    assert_int_equal(demand_wanted(&demand, INT64_MAX), 3);
    assert_int_equal(demand_next_fall(&demand, 5), NO_DEADLINE);
}

RUN_TESTS(TEST(nothing_is_wanted_before_a_start), TEST(a_burst_is_wanted_up_to_the_most),
          TEST(starts_a_window_apart_need_one_machine), TEST(each_need_is_forgotten_in_its_turn),
          TEST(a_filled_one_falls_to_what_was_needed_since),
          TEST(with_no_limit_nothing_is_forgotten))
