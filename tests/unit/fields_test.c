#include "unit.h"

#include "api/fields.h"

static struct error err;
static struct {
    const char *text, *name;
    int64_t number;
    bool flag;
    const json_t *object, *args, *env;
} got;

static int decode(const json_t *body)
{
    static const struct field fields[] = {
        {"text", FIELD_TEXT, &got.text, 1, 4},
        {"name", FIELD_NAME, &got.name, 1, 8},
        {"number", FIELD_INT, &got.number, -1, 1000},
        {"flag", FIELD_BOOL, &got.flag},
        {"object", FIELD_OBJECT, &got.object},
        {"args", FIELD_ARGS, &got.args},
        {"env", FIELD_ENV, &got.env},
        {"lifetime", FIELD_LIFETIME, &got.number},
    };
    return FIELDS_DECODE(body, fields, &err);
}

static void every_type_is_decoded(void **state)
{
    auto_json *body = parse_json("{'text':'éé', 'name':'a-Z_9', 'number':1000.0, 'flag':true,"
                                 "'object':{'a':1}, 'args':['','b'], 'env':{'A':''}}");
    assert_ok(decode(body));
    assert_string_equal(got.text, "éé");
    assert_string_equal(got.name, "a-Z_9");
    assert_int_equal(got.number, 1000);
    assert_true(got.flag);
    assert_json(got.object, "{'a':1}");
    assert_json(got.args, "['','b']");
    assert_json(got.env, "{'A':''}");
}

static void absent_null_and_private_members_change_nothing(void **state)
{
    auto_json *body = parse_json("{'number':null, 'lifetime':null, '__private':1}");
    got.number = 7;
    got.text = "kept";
    assert_ok(decode(body));
    assert_int_equal(got.number, 7);
    assert_string_equal(got.text, "kept");
}

static void a_refusal_names_the_member(void **state)
{
    static const char *const cases[][2] = {
        {"text", "''"},      {"text", "'ééa'"},   {"text", "1"},          {"name", "'../a'"},
        {"name", "'é'"},     {"number", "-2"},    {"number", "1001"},     {"number", "1.5"},
        {"number", "1e300"}, {"number", "'1'"},   {"number", "true"},     {"flag", "1"},
        {"object", "[]"},    {"args", "'a'"},     {"args", "['a',null]"}, {"env", "[]"},
        {"env", "{'A':1}"},  {"env", "{'':'a'}"}, {"env", "{'A=B':'c'}"}, {"lifetime", "86399999"},
        {"lifetime", "-1"},  {"lifetime", "'0'"}, {"_other", "1"},        {"Text", "null"},
    };
    for (EACH(it, cases)) {
        auto_json *body = JSON("{so}", (*it)[0], parse_json((*it)[1]));
        check(decode(body) < 0, "took %s for %s", (*it)[1], (*it)[0]);
        assert_int_equal(err.status, 400);
        assert_contains(err.message, (*it)[0]);
    }
}

/* Linux takes 128 KiB for one string, with its NUL. */
static void strings_are_as_long_as_exec_allows(void **state)
{
    for (size_t over = 0; over <= 1; over++) {
        auto_buf text = {0};
        add_repeated(&text, 'x', 128 * KIB - 1 + over);
        auto_json *args = JSON("{s[s]}", "args", text.data);
        auto_json *env = JSON("{s{ss}}", "env", "A", text.data + strlen("A="));
        assert_int_equal(decode(args), over ? -1 : 0);
        assert_int_equal(decode(env), over ? -1 : 0);
    }
}

RUN_TESTS(TEST(every_type_is_decoded), TEST(absent_null_and_private_members_change_nothing),
          TEST(a_refusal_names_the_member), TEST(strings_are_as_long_as_exec_allows))
