#include "base/file.h"
#include "registry/credentials.h"
#include "unit.h"

#define LOGIN(auth) "{\"auths\": {\"registry.test\": {\"auth\": \"" auth "\"}}}"

static json_t *read_from(const char *content, struct error *err)
{
    char folder[] = "/tmp/sandlot-docker-XXXXXX";
    assert_non_null(mkdtemp(folder));
    setenv("DOCKER_CONFIG", folder, 1);
    assert_int_equal(file_replace(PATH("%s/config.json", folder), bytes_of_text(content), 0600), 0);
    json_t *found = credentials_for_host("registry.test", err);
    dir_remove(folder);
    return found;
}

static void a_login_is_read_however_it_was_saved(void **state)
{
    static const char *const contents[] = {
        LOGIN("bWU6YTpi"),     "\xef\xbb\xbf" LOGIN("bWU6YTpi") "\r\n", LOGIN("bWU6\\nYTpi\\n"),
        LOGIN("bWU6YTpiCg=="), LOGIN("bWU6YTpi\", \"username\": \"me"),
    };
    auto_json *expected = JSON("{ss ss}", "username", "me", "password", "a:b");
    for (size_t i = 0; i < ARRAY_LEN(contents); i++) {
        auto_json *found = read_from(contents[i], &(struct error){0});
        assert_true(json_equal(found, expected));
    }
    assert_true(json_is_null(read_from(" \n", &(struct error){0})));
}

static void an_error_has_the_place_and_not_the_text(void **state)
{
    struct error err;
    assert_null(read_from("{\n\"password\": hunter}", &err));
    assert_non_null(strstr(err.message, "config.json: line 2, column"));
    assert_null(strstr(err.message, "hunter"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_login_is_read_however_it_was_saved),
        cmocka_unit_test(an_error_has_the_place_and_not_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
