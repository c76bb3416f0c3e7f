#include "review/entries.h"

#include <sys/stat.h>

#include "unit.h"

static void add_record(struct buf *out, uint64_t size, const char *name)
{
    buf_add_uint(out, 4, S_IFREG | 0644);
    buf_add_uint(out, 8, 0);
    buf_add_uint(out, 8, size);
    buf_add_uint(out, 8, 1000);
    buf_add_terminated(out, name);
    buf_add_terminated(out, "");
}

static int take(struct buf *pending, json_t *into)
{
    return entries_take(pending, into, &(struct error){0});
}

static void records_may_arrive_in_any_pieces(void **state)
{
    auto_buf stream = {0};
    auto_buf pending = {0};
    add_record(&stream, 1, "a");
    add_record(&stream, 2, "b");
    auto_json *entries = json_array();
    for (size_t i = 0; i < stream.len; i++) {
        buf_add(&pending, stream.data + i, 1);
        assert_int_equal(take(&pending, entries), 0);
    }
    assert_int_equal(pending.len, 0);
    assert_int_equal(json_array_size(entries), 2);
    assert_string_equal(json_text_at(json_array_get(entries, 1), "name"), "b");
    assert_int_equal(json_int_at(json_array_get(entries, 1), "size"), 2);
}

static void what_no_folder_holds_is_refused(void **state)
{
    static const struct {
        uint64_t size;
        const char *name;
    } cases[] = {{0, ""}, {0, "."}, {0, ".."}, {0, "a/b"}, {UINT64_MAX, "a"}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_buf pending = {0};
        auto_json *entries = json_array();
        add_record(&pending, cases[i].size, cases[i].name);
        assert_int_equal(take(&pending, entries), -1);
    }
}

static void an_endless_record_is_refused(void **state)
{
    auto_buf pending = {0};
    auto_json *entries = json_array();
    memset(buf_reserve(&pending, 8192), 'a', 8192);
    buf_grew(&pending, 8192);
    assert_int_equal(take(&pending, entries), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_may_arrive_in_any_pieces),
        cmocka_unit_test(what_no_folder_holds_is_refused),
        cmocka_unit_test(an_endless_record_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
