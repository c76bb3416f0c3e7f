#include "unit.h"

#include "firewall/injection.h"
#include "firewall/overlap.h"

static struct error err;

#define SECRETS                                                                                    \
    "{'key': {'value':'K', 'header':'Authorization', 'prefix':'Bearer ', 'domains':['*.a.test']}," \
    " 'other': {'value':'{{secret:key}}', 'header':'authorization', 'prefix':'',"                  \
    "           'domains':['x.a.test', 'b.test']}}"
#define SETS(headers) "{'transform':[{'headers':{" headers "}}]}"
#define KEY "'Authorization':'Bearer K'"

static struct policy *policy_of(const json_t *request)
{
    struct policy *policy = policy_parse(request, "policy", &err);
    check(policy != NULL, "%s", err.message);
    return policy;
}

static struct policy *merge(const struct policy *policy, const json_t *secrets,
                            const json_t *attached)
{
    auto_json *request = injection_apply(policy, secrets, attached, &err);
    check(request != NULL, "%s", err.message);
    return policy_of(request);
}

static void assert_merged(const char *request, const char *attached, const char *expected,
                          const char *complaint)
{
    auto_json *secrets = parse_json(SECRETS);
    auto_json *names = parse_json(attached);
    auto_json *source = parse_json(request);
    auto_policy policy = policy_of(source);
    auto_policy merged = merge(policy, secrets, names);
    assert_json(merged->source, expected);
    assert_json(policy->source, request);
    assert_int_equal(injection_check(policy, secrets, &err), complaint ? -1 : 0);
    if (complaint)
        assert_contains(err.message, complaint);
}

static void a_secret_allows_nothing(void **state)
{
    static const char *const policies[] = {"{'mode':'deny-all'}", "{'allow':['a.test']}",
                                           "{'subnets':{'allow':['203.0.113.0/24']}}"};
    for (EACH(it, policies))
        assert_merged(*it, "['key']", *it, NULL);
    assert_merged("{'allow':['X.a.test'], 'subnets':{'deny':['203.0.113.1']}}", "['key', 'gone']",
                  "{'allow':{'x.a.test':[" SETS(KEY) "]}, 'subnets':{'deny':['203.0.113.1']}}",
                  NULL);
    assert_merged("{'mode':'allow-all'}", "['key']",
                  "{'allow':{'*':[], '*.a.test':[" SETS(KEY) "]}}", NULL);
}

static void a_domains_own_rules_come_first(void **state)
{
    /* clang-format off */
#define ON_GET(rule) "{'match':{'method':['GET']}, " rule "}"
#define UNTOUCHED \
    ON_GET("'forwardURL':'https://proxy.test'") "," \
    ON_GET("'response':{'statusCode':403}") "," \
    ON_GET("'transform':[{'headers':{'HOST':'b.test'}}]") "," \
    ON_GET("'transform':[{'headers':{}}, {'headers':{'AUTHORIZATION':'own'}}]") ","
    assert_merged(
        "{'allow':{'x.a.test':[" UNTOUCHED ON_GET("'transform':[{'headers':{'A':'b'}}]") "]}}",
        "['key', 'other']",
        "{'allow':{'x.a.test':[" UNTOUCHED ON_GET("'transform':[{'headers':{'A':'b'," KEY "}}]") ","
        SETS(KEY) "]}}", NULL);
    /* clang-format on */
}

static void a_reference_is_filled_once_and_only_in_a_transform(void **state)
{
#define ECHO "{'response':{'statusCode':200, 'headers':{'A':'{{secret:key}}'}}}"
    assert_merged(
        "{'allow':{'x.a.test':[" SETS("'A':'<{{secret:key}}|{{secret:other}}>'") "," ECHO "]}}",
        "[]", "{'allow':{'x.a.test':[" SETS("'A':'<K|{{secret:key}}>'") "," ECHO "]}}", NULL);
}

static void a_reference_cannot_send_a_secret_elsewhere(void **state)
{
    static const char *const cases[][4] = {
        {"a.test", "{{secret:key}}", "B", "not for this domain"},
        {"*.test", "{{secret:key}}", "B", "not for this domain"},
        {"*", "{{secret:key}}", "B", "not for this domain"},
        {"b.test", "{{secret:other}} {{secret:key}}", "B", "not for this domain"},
        {"x.a.test", "{{secret:key}}", "hOST", "sets Host"},
        {"x.a.test", "{{secret:gone}}", "B", "no secret \"gone\""},
        {"x.a.test", "{{secret:key}", "B", "closing"},
    };
    for (EACH(it, cases))
        assert_merged(PATH("{'allow':{'%s':[" SETS("'A':'%s', '%s':'c.test'") "]}}", (*it)[0],
                           (*it)[1], (*it)[2]),
                      "[]",
                      PATH("{'allow':{'%s':[" SETS("'%s':'c.test'") "]}}", (*it)[0], (*it)[2]),
                      (*it)[3]);
}

static void references_cannot_multiply_a_policy(void **state)
{
    auto_buf value = {0};
    add_repeated(&value, 'v', 8 * KIB);
    auto_json *secrets = JSON("{s{ss s[s]}}", "k", "value", value.data, "domains", "*.test");
    auto_json *allow = json_object();
    for (int i = 0; i < 100; i++)
        json_object_set_new(allow, PATH("h%d.test", i),
                            parse_json("[" SETS("'A':'{{secret:k}}'") "]"));
    auto_json *request = JSON("{sO}", "allow", allow);
    auto_policy policy = policy_of(request);
    assert_null(injection_apply(policy, secrets, NULL, &err));
    assert_contains(err.message, "256 KiB");
}

/* The `number`th name under .test, with labels from `letters`. */
static const char *spell(size_t number, const char *letters, char out[HOST_NAME_SIZE])
{
    char *at = out;
    for (size_t base = strlen(letters); number > 0; number = (number - 1) / base) {
        *at++ = letters[(number - 1) % base];
        *at++ = '.';
    }
    memcpy(at, "test", sizeof "test");
    return out;
}

#define PATTERNS 40 /* up to three labels before .test */
#define NAMES 121   /* up to four */
#define PATTERN(number) spell(number, "ab*", (char[HOST_NAME_SIZE]){0})
#define NAME(number) spell(number, "abc", (char[HOST_NAME_SIZE]){0})

static void an_overlap_matches_what_both_do(void **state)
{
    for (size_t i = 0; i < (size_t)PATTERNS * PATTERNS; i++) {
        const char *a = PATTERN(i / PATTERNS), *b = PATTERN(i % PATTERNS);
        char both[HOST_NAME_SIZE];
        bool found = overlap_find(a, b, both);
        for (size_t n = 0; n < NAMES; n++)
            check((found && pattern_matches(both, NAME(n))) ==
                      (pattern_matches(a, NAME(n)) && pattern_matches(b, NAME(n))),
                  "%s and %s, for %s", a, b, NAME(n));
    }
    char out[HOST_NAME_SIZE];
    const char *label = PATH("%060d", 0);
    assert_false(overlap_find(PATH("%s.%s.%s.*.*.test", label, label, label),
                              PATH("*.%s.%s.test", label, label), out));
}

static const char *header_of(const struct domain *domain, const char *name)
{
    for (size_t i = 0; i < domain->rules[0].header_count; i++)
        if (text_equal(domain->rules[0].headers[i].name, name))
            return domain->rules[0].headers[i].value;
    return "";
}

static void every_name_keeps_its_rules_and_gets_just_its_secrets(void **state)
{
    auto_json *attached = parse_json("['A', 'B']");
    unsigned seed = 1;
    for (int round = 0; round < 1000; round++) {
        auto_json *request = JSON("{s{}}", "allow");
        for (int i = 0; i < 4; i++) {
            const char *pattern = PATTERN((size_t)rand_r(&seed) % PATTERNS);
            json_object_set_new(json_object_get(request, "allow"), pattern,
                                parse_json(PATH("[" SETS("'Own':'%s'") "]", pattern)));
        }
        const char *a = PATTERN((size_t)rand_r(&seed) % PATTERNS),
                   *b = PATTERN((size_t)rand_r(&seed) % PATTERNS);
        auto_json *secrets = parse_json(PATH("{'A':{'value':'a', 'header':'A', 'domains':['%s']},"
                                             " 'B':{'value':'b', 'header':'B', 'domains':['%s']}}",
                                             a, b));
        auto_policy policy = policy_of(request);
        auto_policy merged = merge(policy, secrets, attached);
        for (size_t n = 0; n < NAMES; n++) {
            const char *name = NAME(n);
            const struct domain *before = policy_find_domain(policy, name),
                                *after = policy_find_domain(merged, name);
            check(!before == !after, "round %d allows %s otherwise", round, name);
            if (!before)
                continue;
            assert_string_equal(header_of(after, "Own"), before->pattern);
            assert_string_equal(header_of(after, "A"), pattern_matches(a, name) ? "a" : "");
            assert_string_equal(header_of(after, "B"), pattern_matches(b, name) ? "b" : "");
        }
    }
}

RUN_TESTS(TEST(a_secret_allows_nothing), TEST(a_domains_own_rules_come_first),
          TEST(a_reference_is_filled_once_and_only_in_a_transform),
          TEST(a_reference_cannot_send_a_secret_elsewhere),
          TEST(references_cannot_multiply_a_policy), TEST(an_overlap_matches_what_both_do),
          TEST(every_name_keeps_its_rules_and_gets_just_its_secrets))
