#include "review/review_changes.h"

#include <sys/stat.h>

#include "base/json.h"
#include "unit.h"
#include "wire/tools.h"

static void add_record(struct buf *out, unsigned change, unsigned differences, uint64_t size,
                       const char *path)
{
    buf_add_uint(out, 1, change);
    buf_add_uint(out, 1, differences);
    buf_add_uint(out, 4, S_IFREG | 04755);
    buf_add_uint(out, 8, 0);
    buf_add_uint(out, 8, size);
    buf_add_terminated(out, path);
    buf_add_terminated(out, "");
}

static json_t *finish(struct changes *changes)
{
    auto_buf text = {0};
    assert_int_equal(changes_finish(changes, &text, &(struct error){0}), 0);
    return json_parse_object(buf_bytes(&text));
}

static void records_may_arrive_in_any_pieces(void **state)
{
    auto_buf stream = {0};
    add_record(&stream, DIFF_CHANGED, DIFF_MODE | DIFF_XATTRS, 7, "/a\xff\"");
    add_record(&stream, DIFF_UNREADABLE, 0, 0, "/b");
    auto_changes changes = {0};
    for (size_t i = 0; i < stream.len; i++)
        assert_int_equal(changes_add(&changes, bytes_of(stream.data + i, 1), &(struct error){0}),
                         0);
    auto_json *list = finish(&changes);
    auto_json *first = JSON("{ss ss ss si ss si si s[ss]}", "path", "/a\\xff\"", "change",
                            "changed", "type", "file", "size", 7, "mode", "4755", "uid", 0, "gid",
                            0, "differences", "mode", "xattrs");
    assert_true(json_equal(json_array_get(json_object_get(list, "changes"), 0), first));
    assert_int_equal(json_array_size(json_object_get(list, "changes")), 2);
    assert_true(json_is_false(json_object_get(list, "complete")));
}

static void malformed_records_are_refused(void **state)
{
    static const struct {
        unsigned change, differences;
        uint64_t size;
        const char *path;
    } cases[] = {{4, 0, 0, "/a"}, {0, 64, 0, "/a"}, {0, 0, UINT64_MAX, "/a"}, {0, 0, 0, "a"}};
    struct error err;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_buf stream = {0};
        auto_changes changes = {0};
        add_record(&stream, cases[i].change, cases[i].differences, cases[i].size, cases[i].path);
        assert_int_equal(changes_add(&changes, buf_bytes(&stream), &err), -1);
    }

    char endless[8 * KIB];
    memset(endless, '/', sizeof endless);
    auto_changes changes = {0};
    auto_buf text = {0};
    assert_int_equal(changes_add(&changes, bytes_of(endless, sizeof endless), &err), 0);
    assert_int_equal(changes_finish(&changes, &text, &err), -1);
    assert_int_equal(changes_add(&changes, bytes_of(endless, sizeof endless), &err), -1);
}

static void a_flood_is_cut_and_says_so(void **state)
{
    char path[DIFF_PATH_MAX] = "/";
    memset(path + 1, '\\', sizeof path - 2);
    auto_buf stream = {0};
    add_record(&stream, DIFF_ADDED, 0, 0, path);
    auto_changes changes = {0};
    int result;
    while ((result = changes_add(&changes, buf_bytes(&stream), &(struct error){0})) == 0)
        assert_true(changes.json.len < CHANGES_MAX + MIB);
    assert_int_equal(result, 1);
    auto_json *list = finish(&changes);
    assert_true(json_is_false(json_object_get(list, "complete")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_may_arrive_in_any_pieces),
        cmocka_unit_test(malformed_records_are_refused),
        cmocka_unit_test(a_flood_is_cut_and_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
