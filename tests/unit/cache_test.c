#include "unit.h"

#include "base/cache.h"

static struct error err;

static int build(const char *dir, const void *content, struct error *error)
{
    return file_replace(PATH("%s/file", dir), bytes_of_text(content), 0600);
}

static int build_half(const char *dir, const void *context, struct error *error)
{
    build(dir, "half", error);
    return fail_input(error, "out of luck");
}

/* Fails if it has run before, and takes long enough for others to queue up. */
static int build_only_once(const char *dir, const void *context, struct error *error)
{
    sleep_ms(50);
    return mkdir("built", 0700) < 0 ? -1 : build(dir, "once", error);
}

static void add_entry(const char *entry, time_t last_use)
{
    assert_ok(cache_ensure(entry, build, "", &err));
    assert_ok(utimensat(AT_FDCWD, entry, (struct timespec[]){{last_use}, {last_use}}, 0));
}

static void leave_killed_build(void)
{
    assert_ok(dir_create("kind/.draft", 0700));
    put_file("kind/.draft/litter", BYTES(""));
}

static void an_entry_is_built_once(void **state)
{
    assert_ok(cache_ensure("cache/kind/a", build, "first", &err));
    assert_ok(cache_ensure("cache/kind/a", build, "second", &err));
    assert_true(file_holds("cache/kind/a/file", BYTES("first")));
}

static void processes_share_one_build(void **state)
{
    pid_t children[4];
    for (EACH(child, children))
        if ((*child = fork()) == 0)
            _exit(cache_ensure("kind/a", build_only_once, NULL, &err) < 0 ||
                  !file_holds("kind/a/file", BYTES("once")));
    for (EACH(child, children))
        assert_int_equal(exit_code_of(*child), 0);
}

static void a_failed_build_leaves_nothing(void **state)
{
    assert_int_equal(cache_ensure("kind/a", build_half, NULL, &err), -1);
    assert_string_equal(err.message, "out of luck");
    assert_false(file_exists("kind/a") || file_exists("kind/.draft"));
    assert_ok(cache_ensure("kind/a", build, "whole", &err));
    assert_true(file_holds("kind/a/file", BYTES("whole")));
}

static void a_killed_build_does_not_reach_the_next(void **state)
{
    leave_killed_build();
    assert_ok(cache_ensure("kind/a", build, "", &err));
    assert_false(file_exists("kind/a/litter") || file_exists("kind/.draft"));
}

static void trim_keeps_what_was_last_asked_for(void **state)
{
    add_entry("kind/a", 100);
    add_entry("kind/b", 300);
    add_entry("kind/c", 400);
    add_entry("kind/d", 200);
    assert_ok(cache_ensure("kind/a", build_half, NULL, &err));
    cache_trim("kind", 2);
    assert_true(file_exists("kind/a") && file_exists("kind/c"));
    assert_false(file_exists("kind/b") || file_exists("kind/d") || file_exists("kind/.draft"));
}

static void trim_leaves_a_running_build_alone(void **state)
{
    add_entry("kind/a", 100);
    auto_fd lock = file_lock("kind/.lock", false);
    assert_true(lock >= 0);
    cache_trim("kind", 0);
    assert_true(file_exists("kind/a"));
}

static void trim_works_after_a_killed_build(void **state)
{
    add_entry("kind/a", 100);
    leave_killed_build();
    cache_trim("kind", 0);
    assert_false(file_exists("kind/a"));
}

RUN_TESTS(TEST_IN_SCRATCH(an_entry_is_built_once), TEST_IN_SCRATCH(processes_share_one_build),
          TEST_IN_SCRATCH(a_failed_build_leaves_nothing),
          TEST_IN_SCRATCH(a_killed_build_does_not_reach_the_next),
          TEST_IN_SCRATCH(trim_keeps_what_was_last_asked_for),
          TEST_IN_SCRATCH(trim_leaves_a_running_build_alone),
          TEST_IN_SCRATCH(trim_works_after_a_killed_build))
