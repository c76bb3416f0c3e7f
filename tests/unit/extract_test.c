#include "unit.h"

#include <dirent.h>

#include "cli/extract.h"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is how tables read. */
struct item {
    enum tar_type type; /* 0 ends a list */
    const char *name;
    const char *text; /* a file's content, or what a link names */
    unsigned mode;
};

static struct error err;

static ssize_t read_bytes(void *rest, void *into, size_t len, struct error *error)
{
    struct bytes part = {0};
    if (bytes_take(rest, MIN(len, ((struct bytes *)rest)->len), &part) && part.len > 0)
        memcpy(into, part.at, part.len);
    return (ssize_t)part.len;
}

/* Unpacks to ./target, all but the last `missing` bytes. */
static int extract(const struct item *items, size_t missing)
{
    auto_buf archive = {0};
    for (; items->type; items++) {
        struct tar_entry entry = {.type = items->type, .mode = items->mode ? items->mode : 0755};
        const char *text = items->text ? items->text : "";
        TEXT_COPY(entry.name, items->name);
        if (items->type == TAR_FILE)
            entry.size = (int64_t)strlen(text);
        else
            TEXT_COPY(entry.link, text);
        tar_add_header(&archive, &entry);
        buf_add(&archive, text, (size_t)entry.size);
        tar_add_padding(&archive, entry.size);
    }
    tar_add_end(&archive);
    struct bytes rest = bytes_of(archive.data, archive.len - missing);
    struct tar_reader reader = {read_bytes, &rest};
    return extract_archive(&reader, AT_FDCWD, "target", &(struct progress){0}, &err);
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_ok(lstat(path, &status));
    return status;
}

static int count_names(const char *folder)
{
    struct dirent **names;
    int count = scandir(folder, &names, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(names[i]);
    free(names);
    return count - 2;
}

static void make_outside(void)
{
    assert_ok(mkdir("outside", 0700));
    put_file("outside/secret", BYTES("kept"));
}

static void assert_outside_untouched(void)
{
    assert_true(count_names(".") <= 2);
    assert_int_equal(count_names("outside"), 1);
    assert_true(file_holds("outside/secret", BYTES("kept")));
    assert_int_equal(status_of("outside").st_mode, S_IFDIR | 0700);
    assert_int_equal(status_of("outside/secret").st_mode, S_IFREG | 0600);
    assert_int_equal(status_of("outside/secret").st_nlink, 1);
}

static void a_tree_arrives_without_special_bits(void **state)
{
    static const struct item items[] = {
        {TAR_DIRECTORY, "."},
        {TAR_DIRECTORY, "closed/", NULL, 03555},
        {TAR_FILE, "closed/tool", "x", 06777},
        {TAR_FILE, "./no//parents/yet", "y", 0400},
        {TAR_SYMLINK, "link", "/etc/passwd"},
        {TAR_HARD_LINK, "twin", "closed/tool"},
        {0},
    };
    umask(022);
    assert_ok(extract(items, 0));
    assert_ok(extract(items, 0));
    assert_int_equal(status_of("target/closed").st_mode, S_IFDIR | 0755);
    assert_int_equal(status_of("target/closed/tool").st_mode, S_IFREG | 0755);
    assert_int_equal(status_of("target/twin").st_ino, status_of("target/closed/tool").st_ino);
    assert_true(file_holds("target/no/parents/yet", BYTES("y")));
    assert_true(S_ISLNK(status_of("target/link").st_mode));
    assert_int_equal(count_names("target"), 4);
}

static void hostile_archives_are_refused(void **state)
{
    const char *absolute = PATH("%s/outside/secret", (char *)*state);
    const struct item top = {TAR_DIRECTORY, "."}, door = {TAR_SYMLINK, "door", "../outside"};
    const struct item cases[][5] = {
        {{0}},
        {{TAR_FILE, "../outside/secret", "x"}},
        {{TAR_FILE, "sibling", "x"}},
        {{TAR_SYMLINK, ".", "outside"}, {TAR_FILE, "secret", "x"}},
        {{TAR_HARD_LINK, ".", "outside/secret"}},
        {{TAR_FILE, ".", "x"}, {TAR_FILE, "sibling", "x"}},
        {top, {TAR_FILE, "../outside/secret", "x"}},
        {top, {TAR_FILE, "a/../../outside/secret", "x"}},
        {top, {TAR_DIRECTORY, ".."}},
        {top, {TAR_FILE, absolute, "x"}},
        {top, {TAR_SYMLINK, ".", "../outside"}},
        {top, {TAR_FILE, "./", "x"}},
        {top, {TAR_FILE, PATH("%0300d", 0), "x"}},
        {top, door, {TAR_FILE, "door/secret", "x"}},
        {top, door, {TAR_DIRECTORY, "door/", NULL, 0777}},
        {top, door, {TAR_DIRECTORY, "door/new"}},
        {top, door, {TAR_SYMLINK, "door/new", "x"}},
        {top, door, {TAR_HARD_LINK, "twin", "door/secret"}},
        {top, door, {TAR_HARD_LINK, "twin", "door"}, {TAR_FILE, "twin/secret", "x"}},
        {top, {TAR_HARD_LINK, "twin", "../outside/secret"}},
        {top, {TAR_HARD_LINK, "twin", absolute}},
        {top, {TAR_OTHER, "device"}},
    };
    make_outside();
    for (EACH(it, cases)) {
        check(extract(*it, 0) < 0, "case %td was accepted", it - cases);
        assert_outside_untouched();
        assert_true(unlink("target") == 0 || dir_remove("target") == 0);
    }
}

static void links_in_the_target_are_not_followed(void **state)
{
    const struct item top = {TAR_DIRECTORY, "."};
    make_outside();
    assert_ok(symlink("outside", "target"));
    assert_int_equal(extract((struct item[]){top, {TAR_FILE, "secret", "x"}, {0}}, 0), -1);
    assert_ok(unlink("target"));

    assert_ok(mkdir("target", 0700));
    assert_ok(symlink("../outside", "target/door"));
    assert_ok(symlink("../outside/secret", "target/soft"));
    assert_ok(link("outside/secret", "target/hard"));
    assert_int_equal(extract((struct item[]){top, {TAR_FILE, "door/secret", "x"}, {0}}, 0), -1);
    assert_ok(
        extract((struct item[]){top, {TAR_FILE, "soft", "x"}, {TAR_FILE, "hard", "y"}, {0}}, 0));
    assert_true(file_holds("target/soft", BYTES("x")) && file_holds("target/hard", BYTES("y")));
    assert_outside_untouched();
}

static void a_broken_stream_leaves_the_old_file(void **state)
{
    put_file("target", BYTES("old"));
    assert_int_equal(extract((struct item[]){{TAR_FILE, ".", "newer"}, {0}}, 3 * 512 - 2), -1);
    assert_contains(err.message, "cut short");
    assert_true(file_holds("target", BYTES("old")));
    assert_int_equal(count_names("."), 1);
}

RUN_TESTS(TEST_IN_SCRATCH(a_tree_arrives_without_special_bits),
          TEST_IN_SCRATCH(hostile_archives_are_refused),
          TEST_IN_SCRATCH(links_in_the_target_are_not_followed),
          TEST_IN_SCRATCH(a_broken_stream_leaves_the_old_file))
