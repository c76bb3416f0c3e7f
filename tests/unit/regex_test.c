#include "unit.h"

#include "policy/regex.h"

static int search(const char *pattern, struct bytes text)
{
    struct error err;
    CLEANUP(regex_free) struct regex *regex = regex_compile(pattern, false, "regex", &err);
    check(regex != NULL, "%s: %s", pattern, err.message);
    return regex_search(regex, text, &err);
}

static void patterns_mean_what_they_do_in_re2(void **state)
{
    /* The pattern, a text that it matches, and one that it does not. */
    static const char *const cases[][3] = {
        {"b", "abc", "ac"},
        {"b", "a\nb", "B"},
        {"^a|b$", "xb", "xa"},
        {"^a$", "a", "a\n"},
        {"(?m)^b$", "a\nb\nc", "ab"},
        {"^a.b$", "a\rb", "a\nb"},
        {"(?s)^a.b$", "a\nb", "ab"},
        {"(?i)a(?-i:b)", "Ab", "AB"},
        {"^.$", "\xc3\xa9", "ab"},
        {"^/a/.*$", "/a/\xff\xc3", "/b/\xff"},
        {"^\\p{Greek}+\\pN$", "\xce\xb1\xce\xb2\x31", "ab1"},
        {"^\\x{61}{2}$", "aa", "a"},
        {"^a{,2}$", "a{,2}", "aa"},
        {"^a{2,3}?$", "aaa", "aaaa"},
        {"\\Q(?=*+\\E$", "(?=*+", "x"},
        {"\\Qa.", "xa.", "ab"},
        {"^[]*+(?=]+$", "](?=*+", "a"},
        {"^[^]a]$", "b", "]"},
        {"^[[:alpha:][:digit:]_]+$", "a1_", "a-"},
        {"^[:a:]$", ":", "l"},
        {"^[[.a.]$", "[", "b"},
        {"^\\v$", "\v", "\n"},
        {"^\\101\\0?$", "A", "101"},
        {"(?P<x>a)(?<y>b)(?:c)", "abc", "ab"},
        {"\\bcat\\b", "a cat", "cats"},
        {"\\Aa\\z", "a", "aa"},
        {"^$", "", "a"},
    };
    for (EACH(it, cases)) {
        check(search((*it)[0], bytes_of_text((*it)[1])) == 1, "%s misses %s", (*it)[0], (*it)[1]);
        check(search((*it)[0], bytes_of_text((*it)[2])) == 0, "%s finds %s", (*it)[0], (*it)[2]);
    }
    assert_int_equal(search("^a.b$", BYTES("a\0b")), 1);
    assert_int_equal(search("", (struct bytes){0}), 1);
}

static void what_re2_lacks_is_refused(void **state)
{
    static const char *const patterns[] = {
        "(a)\\1",
        "(a)\\g1",
        "(?P<x>a)(?P=x)",
        "(?<x>a)\\k<x>",
        "a(?=b)",
        "a(?!b)",
        "(?<=a)b",
        "(?<!a)b",
        "(?>a)",
        "a*+",
        "a{2}+",
        "a**",
        "(?R)",
        "(?1)",
        "(?|a)",
        "(?(1)a)",
        "(?#a)",
        "(?x)a b",
        "(?C1)",
        "(*ANY)a",
        "(*LIMIT_MATCH=1)a",
        "a(*SKIP)",
        "a\\Kb",
        "a\\Z",
        "\\G",
        "\\R",
        "\\h",
        "\\C",
        "[\\b]",
        "a{1001}",
        "a{1,99999999999999999999}",
        "a\\",
        "[a",
        "[]",
        "(a",
        "a)(b",
        "*a",
        "[z-a]",
        "\\p{Nope}",
        "\\x{",
        "(?",
        "((a{999}){999}){999}",
    };
    for (EACH(pattern, patterns)) {
        struct error err;
        auto_free char *copy = must(strdup(*pattern));
        check(!regex_compile(copy, false, "a.regex", &err), "%s is taken", *pattern);
        assert_int_equal(err.status, 400);
        assert_contains(err.message, "a.regex is not a valid regex: ");
    }
}

static void a_costly_search_fails_and_a_long_one_does_not(void **state)
{
    auto_buf text = {0};
    add_repeated(&text, 'a', 16000);
    buf_add_text(&text, "!b");
    assert_int_equal(search("^(a+)+b", buf_bytes(&text)), -1);
    /* Cheap at each start, but not at all of them together. */
    assert_int_equal(search("a*[bc]{2}", buf_bytes(&text)), -1);
    assert_int_equal(search("!b$", buf_bytes(&text)), 1);
    assert_int_equal(search("^[a-z]+$", buf_bytes(&text)), 0);
}

RUN_TESTS(TEST(patterns_mean_what_they_do_in_re2), TEST(what_re2_lacks_is_refused),
          TEST(a_costly_search_fails_and_a_long_one_does_not))
