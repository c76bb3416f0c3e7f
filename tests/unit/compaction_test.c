/* Plays a sandbox's life against the plan, with layers that never hide each other's bytes. */
#include "unit.h"

#include <inttypes.h>

#include "storage/compaction_plan.h"

struct life {
    struct layer layers[512];
    size_t depth, deepest;
    int64_t written, copied;
};

static void add(struct life *life, const char *sandbox, int64_t size)
{
    life->layers[life->depth] = (struct layer){.size_bytes = size};
    TEXT_COPY(life->layers[life->depth].sandbox_id, sandbox);
    life->depth++;
    life->written += size;
}

static void compact(struct life *life)
{
    for (struct run run;
         (run = compaction_choose((struct run){life->layers, life->depth})).count;) {
        assert_in_range(run.count, 2, RUN_MAX);
        struct layer *top = &run.layers[run.count - 1];
        for (const struct layer *it = run.layers; it < top; it++)
            top->size_bytes += it->size_bytes;
        life->copied += top->size_bytes;
        memmove(run.layers, top, (size_t)(life->layers + life->depth - top) * sizeof *top);
        life->depth -= run.count - 1;
    }
    life->deepest = MAX(life->deepest, life->depth);
}

static void stop(struct life *life, const char *sandbox, int64_t size)
{
    add(life, sandbox, size);
    compact(life);
}

static void small_rounds_stay_shallow_and_leave_the_base_alone(void **state)
{
    auto_free struct life *life = NEW(struct life);
    stop(life, "a", 5 * GIB);
    for (int i = 0; i < 200; i++)
        stop(life, "a", 64 * KIB);
    assert_in_range(life->deepest, 2, 4);
    assert_int_equal(life->layers[0].size_bytes, 5 * GIB);
}

static void rounds_of_any_size_copy_a_small_multiple(void **state)
{
    static const int64_t sizes[] = {MIB, 3 * MIB, 10 * MIB, 100 * MIB, GIB};
    for (EACH(size, sizes)) {
        auto_free struct life *life = NEW(struct life);
        for (int i = 0; i < 200; i++)
            stop(life, "a", *size);
        check(life->copied <= 6 * life->written, "%" PRId64 " MB a round: %.1f times", *size / MIB,
              (double)life->copied / (double)life->written);
        assert_true(life->deepest <= DEPTH_MAX);
    }
}

static void layers_that_no_tier_joins_are_bounded_too(void **state)
{
    auto_free struct life *life = NEW(struct life);
    for (int64_t size = 4096 * GIB; size > 8 * MIB; size = size * 2 / 5)
        stop(life, "a", size);
    assert_int_equal(life->deepest, DEPTH_MAX);
}

static void a_fork_copies_nothing_that_it_shares(void **state)
{
    auto_free struct life *life = NEW(struct life);
    for (int i = 0; i < 3; i++)
        stop(life, "source", MIB);
    for (int i = 0; i < 50; i++)
        stop(life, "fork", MIB);
    for (int i = 0; i < 3; i++) {
        assert_string_equal(life->layers[i].sandbox_id, "source");
        assert_int_equal(life->layers[i].size_bytes, MIB);
    }
}

static void forks_of_forks_stay_shallow(void **state)
{
    auto_free struct life *life = NEW(struct life);
    for (int i = 0; i < 200; i++)
        stop(life, PATH("fork %d", i), 256 * KIB);
    assert_true(life->deepest <= DEPTH_MAX);
}

static void an_old_deep_chain_is_merged_in_steps(void **state)
{
    auto_free struct life *life = NEW(struct life);
    for (int i = 0; i < 500; i++)
        add(life, "a", MIB);
    compact(life);
    assert_true(life->depth <= DEPTH_MAX);
    assert_true(life->copied <= 3 * life->written);
}

RUN_TESTS(TEST(small_rounds_stay_shallow_and_leave_the_base_alone),
          TEST(rounds_of_any_size_copy_a_small_multiple),
          TEST(layers_that_no_tier_joins_are_bounded_too),
          TEST(a_fork_copies_nothing_that_it_shares), TEST(forks_of_forks_stay_shallow),
          TEST(an_old_deep_chain_is_merged_in_steps))
