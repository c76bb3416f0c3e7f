#include "unit.h"

#include <netinet/in.h>

#include "policy/address.h"

static struct address address_of(const char *text)
{
    struct address address;
    check(address_parse(text, &address), "%s is refused", text);
    return address;
}

static void each_address_has_one_form(void **state)
{
    static const char *const cases[][2] = {
        {"203.0.113.7", "203.0.113.7"},
        {"::ffff:203.0.113.7", "203.0.113.7"},
        {"::FFFF:cb00:7107", "203.0.113.7"},
        {"2001:DB8:0:0:0:0:0:01", "2001:db8::1"},
        {"::", "::"},
    };
    for (EACH(it, cases)) {
        struct sockaddr_storage storage;
        socklen_t len = address_to_socket(address_of((*it)[0]), 443, &storage);
        bool is_ipv4 = !strchr((*it)[1], ':');
        assert_int_equal(storage.ss_family, is_ipv4 ? AF_INET : AF_INET6);
        assert_int_equal(len, is_ipv4 ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
        assert_int_equal(ntohs(((struct sockaddr_in *)&storage)->sin_port), 443);
        struct address back;
        assert_true(address_of_socket((struct sockaddr *)&storage, &back));
        assert_string_equal(ADDRESS_TEXT(back), (*it)[1]);
    }
    uint32_t value;
    assert_true(address_to_ipv4(address_of("203.0.113.7"), &value));
    assert_int_equal(value, 0xcb007107);
    assert_false(address_to_ipv4(address_of("::203.0.113.7"), &value));
    assert_false(address_of_socket(&(struct sockaddr){.sa_family = AF_UNIX}, &(struct address){0}));
}

static void other_spellings_are_refused(void **state)
{
    static const char *const texts[] = {
        "",          "127.1",    "2130706433", "0x7f.0.0.1", "0177.0.0.1", "1.2.3.4.",
        "1.2.3.256", " 1.2.3.4", "1.2.3.4 ",   "[::1]",      "fe80::1%lo", "1::2::3",
    };
    for (EACH(text, texts))
        check(!address_parse(*text, &(struct address){0}), "%s is taken", *text);
}

static void assert_kind(const char *text, const char *expected)
{
    const char *kind = address_special_kind(address_of(text));
    check(expected ? kind && text_equal(kind, expected) : !kind, "%s is %s", text,
          kind ? kind : "public");
}

static void special_blocks_hold_both_their_ends(void **state)
{
    static const char *const cases[][3] = {
        {"0.0.0.0", "0.255.255.255", "unspecified"},
        {"10.0.0.0", "10.255.255.255", "private"},
        {"100.64.0.0", "100.127.255.255", "carrier-grade NAT"},
        {"127.0.0.0", "127.255.255.255", "loopback"},
        {"168.63.129.16", "::ffff:168.63.129.16", "cloud platform"},
        {"169.254.0.0", "169.254.255.255", "link-local"},
        {"172.16.0.0", "172.31.255.255", "private"},
        {"192.0.0.0", "192.0.0.255", "protocol assignment"},
        {"192.0.2.0", "192.0.2.255", "documentation"},
        {"192.88.99.0", "192.88.99.255", "6to4 relay"},
        {"192.168.0.0", "192.168.255.255", "private"},
        {"198.18.0.0", "198.19.255.255", "benchmarking"},
        {"198.51.100.0", "198.51.100.255", "documentation"},
        {"203.0.113.0", "203.0.113.255", "documentation"},
        {"224.0.0.0", "239.255.255.255", "multicast"},
        {"240.0.0.0", "255.255.255.254", "reserved"},
        {"255.255.255.255", "::ffff:ffff:ffff", "broadcast"},
        {"::", "0::0", "unspecified"},
        {"::1", "0::1", "loopback"},
        {"64:ff9b:1::", "64:ff9b:1:ffff::808:808", "local-use NAT64"},
        {"100::", "1fff:ffff::", "reserved"},
        {"2001:1::1", "2001:1ff:ffff::", "protocol assignment"},
        {"2001:2::", "2001:2:0:ffff::", "benchmarking"},
        {"2001:db8::", "2001:db8:ffff::", "documentation"},
        {"3fff::", "3fff:fff:ffff::", "documentation"},
        {"4000::", "fbff:ffff::", "reserved"},
        {"fc00::", "fdff:ffff::", "private"},
        {"fe80::", "febf:ffff::", "link-local"},
        {"fec0::", "feff:ffff::", "site-local"},
        {"ff00::", "ffff:ffff::", "multicast"},
    };
    for (EACH(it, cases)) {
        assert_kind((*it)[0], (*it)[2]);
        assert_kind((*it)[1], (*it)[2]);
    }
}

static void their_neighbours_are_public(void **state)
{
    static const char *const texts[] = {
        "1.0.0.0",         "9.255.255.255",  "11.0.0.0",        "100.63.255.255", "100.128.0.0",
        "126.255.255.255", "128.0.0.0",      "168.63.129.15",   "168.63.129.17",  "169.253.255.255",
        "169.255.0.0",     "172.15.255.255", "172.32.0.0",      "192.0.1.0",      "192.0.3.0",
        "192.167.255.255", "192.169.0.0",    "198.17.255.255",  "198.20.0.0",     "223.255.255.255",
        "2000::",          "2001:200::",     "2001:db7:ffff::", "2001:db9::",     "2003::",
        "3fff:1000::",
    };
    for (EACH(text, texts))
        assert_kind(*text, NULL);
}

static void ipv4_is_found_inside_ipv6(void **state)
{
    static const char *const carriers[] = {
        "64:ff9b::a00:1", "2002:a00:1::5",       "2001:0:808:808::f5ff:fffe", "::10.0.0.1",
        "::ffff:0:a00:1", "2600::5efe:10.0.0.1", "2600::200:5efe:10.0.0.1",
    };
    struct address carried;
    for (EACH(text, carriers)) {
        check(address_carried_ipv4(address_of(*text), &carried), "%s carries nothing", *text);
        assert_string_equal(ADDRESS_TEXT(carried), "10.0.0.1");
        assert_kind(*text, "private");
    }
    static const char *const plain[] = {"::", "::1", "10.0.0.1", "2600::a00:1", "64:ff9b::1:a00:1"};
    for (EACH(text, plain))
        check(!address_carried_ipv4(address_of(*text), &carried), "%s carries one", *text);

    assert_kind("64:ff9b::1.0.0.1", NULL);
    /* A tunnel's far end can lead anywhere. */
    assert_kind("2002:100:1::", "6to4");
    assert_kind("2001:0:a00:1::feff:fffe", "Teredo");
    assert_kind("::1.0.0.1", "reserved");
}

static void a_range_is_made_canonical(void **state)
{
    static const char *const cases[][2] = {
        {"203.0.113.77/26", "203.0.113.64/26"},
        {"203.0.113.7", "203.0.113.7/32"},
        {"203.0.113.7/0", "0.0.0.0/0"},
        {"::ffff:203.0.113.7/120", "203.0.113.0/24"},
        {"2001:DB8::1", "2001:db8::1/128"},
        {"2001:db8:ffff::/33", "2001:db8:8000::/33"},
        {"2001:db8::/0", "::/0"},
    };
    struct range range;
    for (EACH(it, cases)) {
        check(range_parse((*it)[0], &range), "%s is refused", (*it)[0]);
        assert_string_equal(range.text, (*it)[1]);
    }
    static const char *const bad[] = {"",           "/8",          "1.2.3.4/",         "1.2.3.4/33",
                                      "1.2.3.4/-1", "1.2.3.4/8/8", "1.2.3/24",         "::/129",
                                      "1.2.3.4/ 8", "a.test/8",    "1.2.3.4/255.0.0.0"};
    for (EACH(text, bad))
        check(!range_parse(*text, &range), "%s is taken", *text);
}

static void a_range_holds_only_its_own_family(void **state)
{
    struct error err;
    auto_ranges six = {0};
    auto_ranges four = {0};
    assert_ok(ranges_add_text(&six, "::/0, ::ffff:0:0/95", "six", &err));
    assert_ok(ranges_add_text(&four, " 198.51.100.0/25,,203.0.113.9\t0.0.0.0/0 ", "four", &err));
    assert_null(ranges_find(&six, address_of("203.0.113.9")));
    assert_non_null(ranges_find(&six, address_of("2001:db8::1")));
    assert_null(ranges_find(&four, address_of("2001:db8::1")));
    assert_string_equal(ranges_find(&four, address_of("198.51.100.127"))->text, "198.51.100.0/25");
    assert_string_equal(ranges_find(&four, address_of("198.51.100.128"))->text, "0.0.0.0/0");
    assert_string_equal(ranges_find(&four, address_of("203.0.113.9"))->text, "203.0.113.9/32");

    assert_int_equal(ranges_add_text(&four, "203.0.113.0/24,nope", "egress-allow", &err), -1);
    assert_contains(err.message, "egress-allow: \"nope\"");
}

RUN_TESTS(TEST(each_address_has_one_form), TEST(other_spellings_are_refused),
          TEST(special_blocks_hold_both_their_ends), TEST(their_neighbours_are_public),
          TEST(ipv4_is_found_inside_ipv6), TEST(a_range_is_made_canonical),
          TEST(a_range_holds_only_its_own_family))
