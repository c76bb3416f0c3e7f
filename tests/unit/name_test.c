#include "unit.h"

#include "policy/name.h"

static void a_name_has_one_form(void **state)
{
    static const char *const cases[][2] = {
        {"API.Example.TEST.", "api.example.test"},
        {"_srv.a-b.test", "_srv.a-b.test"},
        {"1.2.3.4.test", "1.2.3.4.test"},
        {"host", "host"},
        {"a.0xg", "a.0xg"},
    };
    char out[HOST_NAME_SIZE];
    for (EACH(it, cases)) {
        check(name_normalise(bytes_of_text((*it)[0]), out), "%s is refused", (*it)[0]);
        assert_string_equal(out, (*it)[1]);
    }
}

static void odd_names_are_refused(void **state)
{
    static const struct bytes names[] = {
        BYTES_INIT(""),
        BYTES_INIT("."),
        BYTES_INIT(".a.test"),
        BYTES_INIT("a..test"),
        BYTES_INIT("a.test.."),
        BYTES_INIT("a.test\0.b.test"),
        BYTES_INIT("a.test\0"),
        BYTES_INIT("a.test:443"),
        BYTES_INIT("a.test/"),
        BYTES_INIT("a b.test"),
        BYTES_INIT("a.test\n"),
        BYTES_INIT("a\\.test"),
        BYTES_INIT("\xc3\xa9.test"),
        BYTES_INIT("*.test"),
        BYTES_INIT("203.0.113.7"),
        BYTES_INIT("2130706433"),
        BYTES_INIT("0X7F000001"),
        BYTES_INIT("a.0x"),
        BYTES_INIT("127.1."),
        BYTES_INIT("::1"),
        BYTES_INIT("me@a.test"),
    };
    char out[HOST_NAME_SIZE];
    for (EACH(name, names)) {
        auto_free uint8_t *copy = exact_copy(name->at, name->len);
        check(!name_normalise(bytes_of(copy, name->len), out), "%s is taken", name->at);
    }
    static const char *const patterns[] = {"*a.test", "a*.test", "**.test", "a.**", "*..test", ""};
    for (EACH(pattern, patterns))
        check(!pattern_normalise(*pattern, out), "%s is taken", *pattern);
}

static void lengths_are_those_of_dns(void **state)
{
    char out[HOST_NAME_SIZE];
    auto_buf name = {0};
    add_repeated(&name, 'a', 64);
    assert_false(name_normalise(buf_bytes(&name), out));
    add_repeated(&name, 'a', 253 - 64);
    name.data[63] = name.data[127] = name.data[191] = '.';
    assert_true(name_normalise(buf_bytes(&name), out));
    buf_add_text(&name, ".");
    assert_true(name_normalise(buf_bytes(&name), out));
    name.data[253] = 'a';
    assert_false(name_normalise(buf_bytes(&name), out));
}

static void wildcards_stand_for_whole_labels(void **state)
{
    static const struct {
        const char *pattern, *name;
        bool matches;
    } cases[] = {
        {"a.test", "a.test", true},       {"a.test", "b.a.test", false},
        {"a.test", "ba.test", false},     {"a.test", "a.test.evil", false},
        {"*.a.test", "b.a.test", true},   {"*.a.test", "c.b.a.test", true},
        {"*.a.test", "a.test", false},    {"*.a.test", "ba.test", false},
        {"a.*.test", "a.b.test", true},   {"a.*.test", "a.b.c.test", false},
        {"a.*.test", "a.test", false},    {"a.*", "a.test", true},
        {"a.*", "a.b.test", false},       {"*.*.test", "a.test", false},
        {"*.*.test", "a.b.c.test", true}, {"*", "host", true},
        {"*", "a.b.test", true},
    };
    for (EACH(it, cases))
        check(pattern_matches(it->pattern, it->name) == it->matches, "%s and %s", it->pattern,
              it->name);
}

/* Spells `number` in bijective base `count`, so that each sequence of labels has one. */
static void spell(unsigned number, const char *labels, char out[HOST_NAME_SIZE])
{
    size_t len = 0;
    for (size_t count = strlen(labels); number > 0; number = (number - 1) / count)
        len += (size_t)sprintf(out + len, "%s%c", len ? "." : "", labels[(number - 1) % count]);
}

static void covering_agrees_with_matching_for_all_short_patterns(void **state)
{
    enum {
        PATTERNS = 3 + 9 + 27,
        NAMES = PATTERNS + 81
    };
    char outer[HOST_NAME_SIZE], inner[HOST_NAME_SIZE], name[HOST_NAME_SIZE];
    for (unsigned i = 1; i <= PATTERNS; i++) {
        spell(i, "ab*", outer);
        for (unsigned k = 1; k <= PATTERNS; k++) {
            spell(k, "ab*", inner);
            bool covers = true, overlaps = false;
            for (unsigned n = 1; n <= NAMES; n++) {
                spell(n, "abc", name);
                covers &= !pattern_matches(inner, name) || pattern_matches(outer, name);
                overlaps |= pattern_matches(inner, name) && pattern_matches(outer, name);
            }
            check(pattern_covers(outer, inner) == covers, "%s and %s", outer, inner);
            if (overlaps && i != k)
                check(pattern_is_narrower(inner, outer) != pattern_is_narrower(outer, inner) &&
                          (!covers || pattern_is_narrower(inner, outer)),
                      "%s and %s are out of order", outer, inner);
        }
    }
}

RUN_TESTS(TEST(a_name_has_one_form), TEST(odd_names_are_refused), TEST(lengths_are_those_of_dns),
          TEST(wildcards_stand_for_whole_labels),
          TEST(covering_agrees_with_matching_for_all_short_patterns))
