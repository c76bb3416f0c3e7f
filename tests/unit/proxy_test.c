#include "unit.h"

#include "net/proxy.h"

static void a_bad_setting_is_refused_without_its_password(void **state)
{
    static const char *const settings[][2] = {
        {"https://me:hunter2@proxy.test", ""},
        {"me:hunter2@proxy.test:3128", ""},
        {"http://me:hunter2@", ""},
        {"http://hunter2@proxy.test", ""},
        {"http://me:hunter2%@proxy.test", ""},
        {"http://proxy.test/hunter2", ""},
        {"http://proxy.test", "a.test:80"},
    };
    for (EACH(it, settings)) {
        struct error err;
        struct proxy proxy;
        assert_int_equal(proxy_parse((*it)[0], (*it)[1], &proxy, &err), -1);
        assert_contains(err.message, "upstream-proxy");
        assert_null(strstr(err.message, "hunter2"));
    }
}

static void exceptions_cover_subdomains_ranges_and_loopback(void **state)
{
    struct error err;
    auto_proxy proxy = {0};
    assert_false(proxy_serves_name(&proxy, "x.test"));
    assert_ok(proxy_parse("http://proxy.test:3128", "A.test, .b.test,*.c.test 203.0.113.0/24",
                          &proxy, &err));
    static const char *const direct[] = {"a.test", "x.y.a.test", "b.test", "x.c.test", "localhost"};
    for (EACH(name, direct))
        check(!proxy_serves_name(&proxy, *name), "%s is proxied", *name);
    assert_true(proxy_serves_name(&proxy, "xa.test"));
    assert_true(proxy_serves_name(&proxy, "c.test"));
    assert_false(proxy_serves_address(&proxy, address_of_ipv4(0xcb007101)));
    assert_false(proxy_serves_address(&proxy, address_of_ipv4(0x7f000002)));
    assert_true(proxy_serves_address(&proxy, address_of_ipv4(0xc6336401)));
}

/* Returns the error's message, or what the target said. */
static void tunnel(const char *answer, struct buf *out)
{
    struct error err;
    auto_proxy proxy = {0};
    auto_fd ours = -1;
    auto_fd theirs = -1;
    auto_buf request = {0};
    assert_ok(proxy_parse("http://me:p%40ss@proxy.test", "", &proxy, &err));
    assert_ok(io_socket_pair(&ours, &theirs));
    assert_ok(io_write_all(theirs, bytes_of_text(answer), SOON));
    shutdown(theirs, SHUT_WR);
    buf_clear(out);
    if (proxy_tunnel(&proxy, ours, "a.test:25", SOON, &err) < 0)
        buf_add_text(out, err.message);
    else
        io_read_some(ours, out, KIB, SOON);
    io_read_some(theirs, &request, KIB, SOON);
    assert_string_equal(request.data, "CONNECT a.test:25 HTTP/1.1\r\nHost: a.test:25\r\n"
                                      "Proxy-Authorization: Basic bWU6cEBzcw==\r\n\r\n");
}

static void a_tunnel_takes_nothing_of_the_target(void **state)
{
    auto_buf out = {0};
    tunnel("HTTP/1.0 200 Fine\r\nVia: x\r\n\r\n220 hello", &out);
    assert_string_equal(out.data, "220 hello");
    tunnel("HTTP/1.1 407 No\r\n\r\n", &out);
    assert_contains(out.data, "407");
    tunnel("SSH-2.0 200 \r\n\r\n", &out);
    assert_contains(out.data, "does not speak HTTP");
    tunnel("HTTP/1.1 200 Cut\r\n", &out);
    assert_contains(out.data, "did not answer");
}

RUN_TESTS(TEST(a_bad_setting_is_refused_without_its_password),
          TEST(exceptions_cover_subdomains_ranges_and_loopback),
          TEST(a_tunnel_takes_nothing_of_the_target))
