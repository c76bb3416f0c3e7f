#include "unit.h"

#include "wire/tar.h"

/* Yields a few bytes at a time, as a pipe may. */
static ssize_t read_slowly(void *source, void *into, size_t len, struct error *err)
{
    struct bytes *rest = source, piece;
    if (rest->len == 0 || !bytes_take(rest, MIN(MIN(len, rest->len), 7), &piece))
        return 0;
    memcpy(into, piece.at, piece.len);
    return (ssize_t)piece.len;
}

static void add_file(struct buf *out, const char *name, const char *content)
{
    struct tar_entry entry = {.type = TAR_FILE, .mode = 04750, .size = (int64_t)strlen(content)};
    TEXT_COPY(entry.name, name);
    tar_add_header(out, &entry);
    buf_add_text(out, content);
    tar_add_padding(out, entry.size);
}

/* Returns the number of entries, or -1. */
static int count_entries(struct bytes archive, struct error *err)
{
    struct tar_reader reader = {read_slowly, &archive};
    struct tar_entry entry;
    int count = 0, found;
    while ((found = tar_next(&reader, &entry, err)) > 0)
        count++;
    return found < 0 ? -1 : count;
}

static void names_of_any_length_come_back(void **state)
{
    /* Around the header's field, and where a PAX record's length gains a digit. */
    static const size_t lengths[] = {1, 99, 100, 101, 988, 989, 990, 991, 992, PATH_MAX - 1};
    for (EACH(len, lengths)) {
        char name[PATH_MAX] = {0}, content[8];
        memset(name, 'n', *len);
        auto_buf archive = {0};
        add_file(&archive, name, "hello");
        tar_add_end(&archive);

        struct bytes rest = buf_bytes(&archive);
        struct tar_reader reader = {read_slowly, &rest};
        struct tar_entry entry;
        struct error err;
        check(tar_next(&reader, &entry, &err) == 1, "length %zu: %s", *len, err.message);
        assert_string_equal(entry.name, name);
        assert_int_equal(entry.mode, 04750);
        assert_int_equal(tar_read(&reader, content, sizeof content, &err), 5);
        assert_memory_equal(content, "hello", 5);
        assert_int_equal(tar_read(&reader, content, sizeof content, &err), 0);
        assert_int_equal(tar_next(&reader, &entry, &err), 0);
    }
}

static void a_size_past_the_octal_field_comes_back(void **state)
{
    struct tar_entry entry = {.type = TAR_FILE, .name = "big", .size = 100 * GIB};
    auto_buf archive = {0};
    tar_add_header(&archive, &entry);
    struct bytes rest = buf_bytes(&archive);
    struct tar_reader reader = {read_slowly, &rest};
    struct error err;
    entry.size = 0;
    assert_int_equal(tar_next(&reader, &entry, &err), 1);
    assert_int_equal(entry.size, 100 * GIB);
}

static void an_archive_cut_anywhere_is_an_error(void **state)
{
    auto_buf archive = {0};
    add_file(&archive, PATH("%0200d", 1), "one");
    add_file(&archive, "two", "");
    tar_add_end(&archive);
    /* The first of the two end blocks is enough. */
    size_t whole = archive.len - 512;
    struct error err;
    for (size_t len = 0; len <= whole; len++)
        check(count_entries(bytes_of(archive.data, len), &err) == (len == whole ? 2 : -1),
              "length %zu", len);
}

static void a_damaged_header_is_an_error(void **state)
{
    auto_buf archive = {0};
    add_file(&archive, "name", "");
    tar_add_end(&archive);
    struct error err;
    archive.data[0] = 'N';
    assert_int_equal(count_entries(buf_bytes(&archive), &err), -1);
    assert_contains(err.message, "damaged");
}

static void pax_records_must_have_their_length(void **state)
{
    static const char *const wrong[] = {"999", "000", "003", "209", "-10", "   "};
    for (EACH(length, wrong)) {
        auto_buf archive = {0};
        add_file(&archive, PATH("%0200d", 1), "");
        tar_add_end(&archive);
        assert_memory_equal(archive.data + 512, "210 path=", 9);
        memcpy(archive.data + 512, *length, 3);
        struct error err;
        check(count_entries(buf_bytes(&archive), &err) == -1, "%s was accepted", *length);
    }
}

RUN_TESTS(TEST(names_of_any_length_come_back), TEST(a_size_past_the_octal_field_comes_back),
          TEST(an_archive_cut_anywhere_is_an_error), TEST(a_damaged_header_is_an_error),
          TEST(pax_records_must_have_their_length))
