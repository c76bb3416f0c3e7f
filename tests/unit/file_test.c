#include "unit.h"

static void a_path_that_is_too_long_is_empty(void **state)
{
    assert_int_equal(strlen(PATH("%*s", PATH_MAX - 1, "")), PATH_MAX - 1);
    assert_string_equal(PATH("%*s", PATH_MAX, ""), "");
    assert_errno(dir_create("", 0700), ENOENT);
}

static void reading_is_bounded(void **state)
{
    put_file("file", BYTES("12\0"
                           "45"));
    auto_buf content = {0};
    buf_add_text(&content, "old");
    assert_ok(file_read("file", 5, &content));
    assert_bytes(buf_bytes(&content), BYTES("old12\0"
                                            "45"));
    assert_errno(file_read("file", 4, &content), EFBIG);
    assert_errno(file_read("missing", 4, &content), ENOENT);
    assert_errno(file_read(".", 4, &content), EISDIR);
}

static void numbers_by_key(void **state)
{
    int64_t value = 0;
    put_file("info", BYTES("SwapCached: 1 kB\nCached:   22 kB\nLimit: max\n"));
    assert_ok(file_read_number("info", "Cached:", &value));
    assert_int_equal(value, 22);
    assert_errno(file_read_number("info", "Limit:", &value), ENODATA);
    put_file("empty", BYTES(""));
    assert_errno(file_read_number("empty", "", &value), ENODATA);
}

static void replacing_is_whole_and_leaves_no_draft(void **state)
{
    put_file("file", BYTES("the old content"));
    assert_ok(link("file", "old"));
    assert_ok(file_replace("file", BYTES("new"), 0640));
    assert_true(file_holds("file", BYTES("new")));
    assert_true(file_holds("old", BYTES("the old content")));
    struct stat status;
    assert_ok(stat("file", &status));
    assert_int_equal(status.st_mode & 0777, 0640);

    assert_ok(mkdir("folder", 0700));
    assert_errno(file_replace("folder", BYTES("new"), 0600), EISDIR);
    assert_errno(file_set("missing", "1"), ENOENT);
    put_file(".hidden", BYTES(""));
    auto_strings names = {0};
    assert_ok(dir_list(".", &names));
    assert_int_equal(names.count, 3);
    assert_string_equal(names.items[0], "file");
    assert_string_equal(names.items[1], "folder");
    assert_string_equal(names.items[2], "old");
}

static void a_lock_has_one_holder(void **state)
{
    auto_fd held = file_lock("lock", false);
    assert_true(held >= 0);
    assert_errno(file_lock("lock", false), EWOULDBLOCK);
    auto_fd other = open("lock", O_RDONLY | O_CLOEXEC);
    assert_errno(file_lock_by(other, deadline_in(5)), EWOULDBLOCK);
    fd_drop(&held);
    assert_ok(file_lock_by(other, SOON));
}

static void removing_follows_no_link(void **state)
{
    assert_ok(dir_create("tree//a/b/", 0700));
    assert_ok(dir_create("tree/a/b", 0700));
    assert_ok(dir_create("outside", 0700));
    put_file("outside/file", BYTES("kept"));
    assert_ok(symlink("../../outside", "tree/a/link"));
    assert_ok(symlink("outside", "link"));
    assert_ok(dir_remove("tree"));
    assert_ok(dir_remove("link"));
    assert_ok(dir_remove("missing"));
    assert_false(file_exists("tree") || file_exists("link"));
    assert_true(file_holds("outside/file", BYTES("kept")));
    assert_errno(dir_create("outside/file/below", 0700), ENOTDIR);
}

RUN_TESTS(TEST(a_path_that_is_too_long_is_empty), TEST_IN_SCRATCH(reading_is_bounded),
          TEST_IN_SCRATCH(numbers_by_key), TEST_IN_SCRATCH(replacing_is_whole_and_leaves_no_draft),
          TEST_IN_SCRATCH(a_lock_has_one_holder), TEST_IN_SCRATCH(removing_follows_no_link))
