#include "unit.h"

#include <pthread.h>

#include "policy/policy.h"

enum {
    REFUSED = -2,
    NO_RULE = -1
};

struct probe {
    const char *target;
    int expected; /* a rule's index, or one of the above */
};

/* One rule for each match in the list. */
static struct policy *policy_of(const char *matches)
{
    auto_json *list = parse_json(PATH("[%s]", matches));
    json_t *rules = json_array();
    for (size_t i = 0; i < json_array_size(list); i++)
        json_array_append_new(rules,
                              JSON("{sO s[]}", "match", json_array_get(list, i), "transform"));
    auto_json *value = JSON("{s{so}}", "allow", "a.test", rules);
    struct error err;
    struct policy *policy = policy_parse(value, "policy", &err);
    check(policy != NULL, "%s", err.message);
    return policy;
}

static int select_in(const struct policy *policy, struct rule_request request)
{
    const struct domain *domain = policy->domains;
    const struct rule *rule;
    struct error err;
    if (rules_select(domain->rules, domain->rule_count, &request, &rule, &err) < 0)
        return err.status == 400 ? REFUSED : INT_MIN;
    return rule ? (int)(rule - domain->rules) : NO_RULE;
}

static void probe_all(const char *matches, const struct probe *probes)
{
    auto_policy policy = policy_of(matches);
    for (; probes->target; probes++) {
        auto_free char *target = must(strdup(probes->target));
        int found = select_in(policy, (struct rule_request){"GET", target});
        check(found == probes->expected, "%s gives %d with %s", target, found, matches);
    }
}
#define PROBE(matches, ...) probe_all(matches, (const struct probe[]){__VA_ARGS__, {0}})

static void the_first_rule_that_matches_wins(void **state)
{
    PROBE("{'path':{'exact':'/a'}}, {'path':{'startsWith':'/a'}}, {'path':{'regex':'b$'}}",
          {"/a", 0}, {"/a?x=b", 0}, {"/a/", 1}, {"/ab", 1}, {"/cb", 2}, {"/c?b", NO_RULE},
          {"/A", NO_RULE}, {"/", NO_RULE}, {"*", NO_RULE});
    PROBE("{'method':['POST']}, {}, null", {"/a/../%2e%2e;//", 1});
    PROBE("null, {'path':{'exact':'/a'}}", {"/b/../a", 0});
}

static void a_path_cannot_slip_out_of_a_rule(void **state)
{
    PROBE("{'path':{'startsWith':'/v1/'}}", {"/v1/../admin", REFUSED}, {"/v1/..", REFUSED},
          {"/v1/%2e%2E/admin", REFUSED}, {"/v1/.%2e/admin", REFUSED}, {"/v1/..%2fadmin", REFUSED},
          {"/v1/..%5cadmin", REFUSED}, {"/v1/..\\admin", REFUSED}, {"/v1/..;x/admin", REFUSED},
          {"/v1/..%3b/admin", REFUSED}, {"/v1/%252e%252e/admin", REFUSED},
          {"/v1/%25%32%65%25%32%65/admin", REFUSED}, {"/v1//../admin", REFUSED},
          {"/v1/a%2fb/%2e%2e/%2e%2e/admin", REFUSED}, {"/v1/x#/../../admin", REFUSED},
          {"/v1/..#/v1/", REFUSED}, {"/v1/..%00/v1/", REFUSED}, {"/v1/..%3f/v1/", REFUSED});
}

static void a_path_cannot_slip_into_what_a_rule_guards(void **state)
{
    PROBE("{'path':{'exact':'/admin'}}, {}", {"/%61dmin", REFUSED}, {"//admin", REFUSED},
          {"/./admin", REFUSED}, {"/x/../admin", REFUSED}, {"/../admin", REFUSED},
          {"/admin;x", REFUSED}, {"/admin;x/y", REFUSED}, {"/;x/admin", REFUSED},
          {"/admin#x", REFUSED}, {"/admin%00.png", REFUSED}, {"/%2fadmin", REFUSED},
          {"/\\admin", REFUSED}, {"//a.test/admin", REFUSED}, {"admin", REFUSED},
          {"https://a.test/admin", REFUSED}, {"", REFUSED}, {"/admin", 0}, {"/x/../other", 1});
    PROBE("{'path':{'regex':'^/admin/.*$'}}", {"/admin/%0a", REFUSED}, {"/admin/%ff", 0});
}

static void odd_paths_pass_where_all_readings_agree(void **state)
{
    PROBE("{'path':{'startsWith':'/v1/'}}", {"/v1/@scope%2fname", 0}, {"/v1/a%20b", 0},
          {"/v1/a/../b", 0}, {"/v1/a//b", 0}, {"/v1/a;b=c/d", 0}, {"/v1/100%", 0}, {"/v1/%zz%4", 0},
          {"/v1/.well-known/...", 0}, {"/v1/https%3A%2F%2Fb.test%2Fc%3Fd%3De%2520f", 0},
          {"/v1/a?next=/../../b", 0}, {"/@scope%2fname", NO_RULE}, {"/v2/../v3/", NO_RULE});
    PROBE("{'path':{'regex':'^/@scope(/|%2[fF])'}}", {"/@scope%2fname", 0}, {"/@scope/name", 0});
}

static void a_literal_path_may_be_written_with_escapes_or_without(void **state)
{
    PROBE("{'path':{'startsWith':'/@scope%2f'}}", {"/@scope%2fname", 0}, {"/@scope%2Fname", 0},
          {"/@scope/name", NO_RULE}, {"/@scope%2f../other", REFUSED});
    PROBE("{'path':{'exact':'/caf\\u00e9 x'}}, {'path':{'exact':'/a%20b'}}", {"/caf%c3%A9%20x", 0},
          {"/a%20b", 1}, {"/a%20B", NO_RULE});
}

static void a_path_with_too_many_readings_is_refused(void **state)
{
    auto_buf target = {0};
    buf_add_text(&target, "/v1/%");
    for (int i = 0; i < 100; i++)
        buf_add_text(&target, "25");
    PROBE("{'path':{'startsWith':'/'}}", {target.data, REFUSED});
    PROBE("{'method':['GET']}", {target.data, 0});
}

static void a_query_is_decoded_and_any_value_may_match(void **state)
{
    PROBE("{'queryString':[{'key':{'exact':'k'},'value':{'exact':'a b'}},{'key':{'exact':'on'}}]}",
          {"/?k=a%20b&on", 0}, {"/?on=&&k=x&%6b=a%20b&", 0}, {"/?k=a%20b", NO_RULE},
          {"/?K=a%20b&on", NO_RULE}, {"/?k=a%2520b&on", NO_RULE}, {"/?k=on&x=a%20b", NO_RULE},
          {"/", NO_RULE}, {"/?k=a%20b&on&q=1+2;3", 0}, {"/?k=a+b&on", REFUSED},
          {"/?k=a%20b;on", REFUSED}, {"/?k=a%20b&#&on", REFUSED}, {"/#?k=a%20b&on", REFUSED});
    PROBE("{'queryString':[{'value':{'regex':'^a=b$'}}]}", {"/?k=a=b", 0}, {"/?a=b", NO_RULE});
}

static void a_part_that_misses_settles_a_dispute_in_another(void **state)
{
    PROBE("{'path':{'exact':'/a'},'queryString':[{'key':{'exact':'k'}}]}", {"/./a?x", NO_RULE},
          {"/b?x;k", NO_RULE}, {"/./a?k", REFUSED});
}

static void only_the_names_of_headers_ignore_case(void **state)
{
    auto_policy policy = policy_of(
        "{'headers':[{'key':{'exact':'X-Mode'},'value':{'exact':'on'}},{'key':{'regex':'^HOST$'}}]},"
        "{'headers':[{'key':{'startsWith':'x-m'},'value':{'regex':'^[A-Z]+$'}}]}");
    const struct header headers[] = {
        {"x-mode", "On"}, {"X-MODE", "ON"}, {"host", "a.test"}, {"x-mode", "on"}};
    const int expected[] = {NO_RULE, NO_RULE, 1, 1, 0};
    for (size_t count = 0; count < ARRAY_LEN(expected); count++)
        assert_int_equal(select_in(policy, (struct rule_request){"GET", "/", headers, count}),
                         expected[count]);
}

static void a_method_in_another_case_is_ambiguous(void **state)
{
    auto_policy policy = policy_of("{'method':['PUT','DELETE']}");
    assert_int_equal(select_in(policy, (struct rule_request){"DELETE", "/"}), 0);
    assert_int_equal(select_in(policy, (struct rule_request){"delete", "/"}), REFUSED);
    assert_int_equal(select_in(policy, (struct rule_request){"GET", "/"}), NO_RULE);
}

static void a_regex_past_its_limits_refuses_the_request(void **state)
{
    const char *run = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!b";
    PROBE("{'path':{'regex':'(a+)+b'}}, {}", {PATH("/%s", run), REFUSED}, {"/a!b", 1});
    PROBE("{'queryString':[{'key':{'regex':'(a+)+b'}}]}, {}", {PATH("/?%s&ab", run), REFUSED});
    auto_policy policy = policy_of("{'headers':[{'value':{'regex':'(a+)+b'}}]}, {}");
    assert_int_equal(
        select_in(policy, (struct rule_request){"GET", "/", &(struct header){"x", run}, 1}),
        REFUSED);
}

static void *select_often(void *held)
{
    auto_policy policy = held;
    bool agrees = true;
    for (int i = 0; i < 2000; i++)
        agrees &= select_in(policy, (struct rule_request){"GET", i % 2 ? "/a%2f1" : "/b"}) ==
                  (i % 2 ? 0 : NO_RULE);
    return agrees ? NULL : "wrong";
}

static void threads_share_a_policy(void **state)
{
    pthread_t threads[4];
    struct policy *policy = policy_of("{'path':{'regex':'a.*[0-9]'}}");
    for (EACH(thread, threads))
        assert_ok(pthread_create(thread, NULL, select_often, policy_hold(policy)));
    policy_release(&policy);
    for (EACH(thread, threads)) {
        void *problem;
        assert_ok(pthread_join(*thread, &problem));
        assert_null(problem);
    }
}

RUN_TESTS(TEST(the_first_rule_that_matches_wins), TEST(a_path_cannot_slip_out_of_a_rule),
          TEST(a_path_cannot_slip_into_what_a_rule_guards),
          TEST(odd_paths_pass_where_all_readings_agree),
          TEST(a_literal_path_may_be_written_with_escapes_or_without),
          TEST(a_path_with_too_many_readings_is_refused),
          TEST(a_query_is_decoded_and_any_value_may_match),
          TEST(a_part_that_misses_settles_a_dispute_in_another),
          TEST(only_the_names_of_headers_ignore_case), TEST(a_method_in_another_case_is_ambiguous),
          TEST(a_regex_past_its_limits_refuses_the_request), TEST(threads_share_a_policy))
