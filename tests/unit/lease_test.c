#include "unit.h"

#include "keeper/lease.h"

#define HOUR_MS 3600000

static struct lease_watch watch_term(int64_t term)
{
    auto_json *lease = JSON("{ss sI}", "path", "lease", "term", (json_int_t)term);
    struct lease_watch watch;
    lease_watch_begin(lease, &watch);
    return watch;
}

static void publish(int64_t term, int64_t left_ms)
{
    int64_t stop_at = lease_clock_ms() + left_ms;
    assert_ok(lease_publish("lease", (struct lease_times){term, stop_at, stop_at + 2 * HOUR_MS}));
}

static void one_machine_has_no_lease_to_lose(void **state)
{
    struct lease_watch watch;
    lease_watch_begin(NULL, &watch);
    assert_false(lease_watch_has_lapsed(&watch));
    assert_int_equal(lease_watch_deadline(&watch), NO_DEADLINE);
}

static void it_holds_for_as_long_as_it_is_renewed(void **state)
{
    struct lease_watch watch = watch_term(1);
    publish(1, HOUR_MS);
    assert_false(lease_watch_has_lapsed(&watch));
    assert_in_range(lease_watch_deadline(&watch) - monotonic_ms(), HOUR_MS / 2, HOUR_MS + 1000);

    watch.times.stop_at = 0;
    publish(1, 4 * HOUR_MS);
    assert_false(lease_watch_has_lapsed(&watch));
    assert_true(lease_watch_deadline(&watch) > deadline_in(3 * HOUR_MS));
}

static void a_late_renewal_does_not_undo_a_lapse(void **state)
{
    struct lease_watch watch = watch_term(1);
    publish(1, -1);
    assert_true(lease_watch_has_lapsed(&watch));
    int64_t killed_at = lease_watch_deadline(&watch);
    assert_true(killed_at > deadline_in(HOUR_MS));
    publish(1, 9 * HOUR_MS);
    assert_true(lease_watch_has_lapsed(&watch));
    assert_true(lease_watch_deadline(&watch) < killed_at + 1000);
}

static void anything_but_its_own_term_ends_the_machine_at_once(void **state)
{
    for (int fault = 0; fault < 4; fault++) {
        publish(fault == 0 ? 2 : 1, HOUR_MS);
        auto_fd fd = open("lease", O_WRONLY | O_CLOEXEC);
        if (fault == 1)
            assert_ok(unlink("lease"));
        if (fault == 2)
            assert_ok(ftruncate(fd, sizeof(struct lease_times)));
        if (fault == 3)
            assert_ok(io_write_at(fd, BYTES("torn"), offsetof(struct lease_times, stop_at)));
        struct lease_watch watch = watch_term(1);
        check(lease_watch_has_lapsed(&watch), "it holds after fault %d", fault);
        assert_true(lease_watch_deadline(&watch) <= monotonic_ms());
    }
}

RUN_TESTS(TEST(one_machine_has_no_lease_to_lose),
          TEST_IN_SCRATCH(it_holds_for_as_long_as_it_is_renewed),
          TEST_IN_SCRATCH(a_late_renewal_does_not_undo_a_lapse),
          TEST_IN_SCRATCH(anything_but_its_own_term_ends_the_machine_at_once))
