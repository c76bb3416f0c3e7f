#include "unit.h"

#include "config/settings.h"
#include "registry/challenge.h"
#include "registry/location.h"
#include "supply/managed_names.h"

#define DIGEST "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static struct registry registry_of(const char *text)
{
    struct registry registry;
    struct error err;
    assert_ok(registry_parse(text, &registry, &err));
    return registry;
}

static void an_image_has_one_spelling(void **state)
{
    static const char *const cases[][3] = {
        {"r.test", "app", "app:latest"},
        {"r.test", "a/b__c/d-e--f.g_h:V1.0-rc_1", "a/b__c/d-e--f.g_h:V1.0-rc_1"},
        {"r.test", "R.test/team/app:1", "team/app:1"},
        {"r.test", "r.test:5000/app", "r.test:5000/app:latest"},
        {"r.test", "r.test/other.test/app", "r.test/other.test/app:latest"},
        {"r.test", "localhost/app", "localhost/app:latest"},
        {"r.test", "localhost:5000", "localhost:5000"},
        {"r.test", "[::1]:5000/app:1", "[::1]:5000/app:1"},
        {"r.test", "app:1" DIGEST, "app" DIGEST},
        {"r.test", "library/app", "library/app:latest"},
        {"r.test", "index." PUBLIC_REGISTRY "/library/app", PUBLIC_REGISTRY "/app:latest"},
        {"http://r.test/mirror/", "r.test/mirror/app", "app:latest"},
        {"http://r.test/mirror/", "r.test/app", "r.test/app:latest"},
        {PUBLIC_REGISTRY, PUBLIC_REGISTRY "/library/app:1", "app:1"},
        {PUBLIC_REGISTRY, "library/a/b", "library/a/b:latest"},
    };
    for (EACH(it, cases)) {
        struct registry usual = registry_of((*it)[0]);
        struct reference reference, again;
        struct error err;
        check(reference_parse((*it)[1], &usual, &reference, &err) == 0, "%s", err.message);
        assert_string_equal(REFERENCE_TEXT(&reference), (*it)[2]);
        assert_ok(reference_parse((*it)[2], &usual, &again, &err));
        assert_string_equal(REFERENCE_TEXT(&again), (*it)[2]);
    }
}

static void what_names_no_image_is_refused(void **state)
{
    const char *const texts[] = {
        "",
        "App",
        "a b",
        "app:",
        "app:-1",
        "app:1:2",
        "app@",
        "app@md5:00",
        "a//b",
        "/a",
        "a/",
        "a/../b",
        "a___b",
        "-a",
        "a?b",
        "a\r\nb",
        "r.test:0/a",
        "r.test:x/a",
        "r..test/a",
        "0x7f.1/a",
        "r.test/",
        "http://r/a",
        "u:secret@r/a",
        PATH("%0256d", 0),
        PATH("a:%0129d", 0),
    };
    struct registry usual = registry_of("r.test");
    for (EACH(it, texts)) {
        struct reference reference;
        struct error err;
        check(reference_parse(*it, &usual, &reference, &err) < 0, "%s passed", *it);
        assert_int_equal(err.status, 400);
        assert_null(strstr(err.message, "secret"));
    }
}

static void a_location_is_read_against_its_base(void **state)
{
    static const char *const cases[][3] = {
        {"https://r.test/v2/a?b/c", "next?x#y", "r.test:443/v2/next?x"},
        {"https://r.test/v2/a?b/c", "?x", "r.test:443/v2/a?x"},
        {"https://r.test/v2/a?b/c", "#y", "r.test:443/v2/a?b/c"},
        {"https://r.test/v2/a/b", "./../c/.../d?/../e", "r.test:443/v2/c/.../d?/../e"},
        {"https://r.test/v2/a/b", "../../../..", "r.test:443/"},
        {"https://r.test/v2/a/b", "/c//./d/..?x", "r.test:443/c//?x"},
        {"https://r.test/v2/a", "HTTPS://cdn.test/A/../b", "cdn.test:443/A/../b"},
        {"https://r.test/v2/a", "ftp://cdn.test/a"},
        {"https://r.test/v2/a", "HTTP://cdn.test/a"},
        {"https://r.test/v2/a", "/top", "r.test:443/top"},
        {"https://r.test/v2/a", "//cdn.test?x", "cdn.test:443/?x"},
        {"https://127.0.0.1/", "http://localhost:1/a", "localhost:1/a"},
        {"https://127.0.0.1/", "http://cdn.test/a"},
        {"https://r.test/", "http://127.0.0.1/a"},
        {"https://r.test/", "https://user@cdn.test/a"},
        {"https://r.test/", "/a b"},
        {"https://r.test/", "https://"},
    };
    for (EACH(it, cases)) {
        struct error err;
        auto_location location = {0};
        assert_ok(location_parse(NULL, (*it)[0], false, &location, &err));
        int result = location_parse(&location, (*it)[1], false, &location, &err);
        check((result == 0) == !!(*it)[2], "%s", (*it)[1]);
        if (result == 0)
            assert_string_equal(PATH("%s%s", location.origin.address, location.path.data),
                                (*it)[2]);
    }
}

static void a_bearer_challenge_is_found_among_others(void **state)
{
    static const char *const cases[][2] = {
        {"Bearer realm=\"r\",service=\"s\",scope=\"a:b,c d\"", "r|s|a:b,c d"},
        {"bearer REALM = r ,\tservice= \"s\\\"\"", "r|s\"|"},
        {"Basic realm=\"x, Bearer realm=y\", Bearer realm=r", "r||"},
        {"Negotiate YWJj==, Other, Bearer realm=r, Basic service=x, Bearer scope=y", "r||"},
        {"Bearer", "||"},
        {"Basic realm=Bearer"},
        {"Bearers realm=r, =,\""},
    };
    for (EACH(it, cases)) {
        auto_bearer_challenge found = {0};
        check(bearer_challenge_find((*it)[0], &found) == !!(*it)[1], "%s", (*it)[0]);
        assert_string_equal(PATH("%s|%s|%s", buf_text(&found.realm), buf_text(&found.service),
                                 buf_text(&found.scope)),
                            (*it)[1] ? (*it)[1] : "||");
    }
}

static void a_file_overrides_the_managed_table(void **state)
{
    struct registry usual = registry_of("r.test");
    struct error err;
    assert_ok(file_replace("table", BYTES("node24 = r.test/own\nvercel/sandbox/arch =\n"), 0600));
    auto_json *table = managed_load("table", &usual, &err);
    assert_string_equal(json_text_at(table, RUNTIME_IMAGE_NAME ":node24"), "own:latest");
    assert_string_equal(json_text_at(table, "vercel/sandbox/node:24"), "node:24");
    assert_null(json_object_get(table, "vercel/sandbox/arch:latest"));

    assert_ok(file_replace("table", BYTES("# ours\nteam/app = other\n"), 0600));
    assert_null(managed_load("table", &usual, &err));
    assert_contains(err.message, "table:2");
}

RUN_TESTS(TEST(an_image_has_one_spelling), TEST(what_names_no_image_is_refused),
          TEST(a_location_is_read_against_its_base), TEST(a_bearer_challenge_is_found_among_others),
          TEST_IN_SCRATCH(a_file_overrides_the_managed_table))
