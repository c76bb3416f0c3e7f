#include "unit.h"

#include "http/request.h"

static void a_url_is_split(void **state)
{
    static const char *const cases[][4] = {
        {"http://host", "host", "host:80", ""},
        {"https://host/a?b=c", "host", "host:443", "/a?b=c"},
        {"https://127.0.0.1:8443/", "127.0.0.1", "127.0.0.1:8443", "/"},
        {"http://[::1]:7", "::1", "[::1]:7", ""},
        {"https://[::1]", "::1", "[::1]:443", ""},
    };
    for (EACH(it, cases)) {
        struct url url;
        struct error err;
        check(url_parse((*it)[0], &url, &err) == 0, "%s: %s", (*it)[0], err.message);
        assert_int_equal(url.secure, (*it)[0][4] == 's');
        assert_string_equal(url.host, (*it)[1]);
        assert_string_equal(url.address, (*it)[2]);
        assert_string_equal(url.path, (*it)[3]);
    }
}

static void what_could_mislead_a_request_is_refused(void **state)
{
    static const char *const urls[] = {
        "",
        "host",
        "ftp://host",
        "http://",
        "http://:80",
        "http://host:0",
        "http://host:65536",
        "http://host:x",
        "http://me@host",
        "http://host/a b",
        "http://host/a\r\nX: y",
        "http://host#a",
        "http://host?a",
        "http://[::1]x",
        "http://[::1",
    };
    for (EACH(text, urls)) {
        struct error err;
        check(url_parse(*text, &(struct url){0}, &err) == -1, "%s was accepted", *text);
    }
}

RUN_TESTS(TEST(a_url_is_split), TEST(what_could_mislead_a_request_is_refused))
