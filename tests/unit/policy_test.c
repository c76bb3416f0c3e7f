#include "unit.h"

#include "policy/policy.h"

#define WITH_RULE(rule) "{'allow':{'a.test':[" rule "]}}"
#define WITH_MATCH(match) WITH_RULE("{'match':" match ",'transform':[]}")
#define WITH_HEADERS(headers) WITH_RULE("{'transform':[{'headers':" headers "}]}")
#define RULE "p.allow[\"a.test\"][0]"

static struct policy *policy_of(const char *text)
{
    auto_json *value = parse_json(text);
    struct error err;
    struct policy *policy = policy_parse(value, "p", &err);
    check(policy != NULL, "%s: %s", text, err.message);
    return policy;
}

static void assert_refused(const json_t *value, const char *start)
{
    struct error err;
    check(!policy_parse(value, "p", &err), "taken, in place of: %s", start);
    assert_int_equal(err.status, 400);
    check(text_after(err.message, start) && !strstr(err.message, "hunter2"),
          "\"%s\", in place of: %s", err.message, start);
}

static void a_malformed_policy_is_refused_by_field(void **state)
{
    static const char *const cases[][2] = {
        {"'allow-all'", "p must be an object"},
        {"{'mode':'custom'}", "p.mode must be"},
        {"{'mode':1}", "p.mode must be"},
        {"{'mode':'allow-all','subnets':{'deny':['203.0.113.0/24']}}", "p.subnets cannot go"},
        {"{'deny':['a.test']}", "p.deny is an unknown field"},
        {"{'allow':'a.test'}", "p.allow must be"},
        {"{'allow':['a.test',null]}", "p.allow[1] must be a string"},
        {"{'allow':['https://a.test']}", "p.allow[0]: \"https://a.test\" is not a domain"},
        {"{'allow':['203.0.113.7']}", "p.allow[0]: \"203.0.113.7\" is an address"},
        {"{'allow':{'*a.test':[]}}", "p.allow: \"*a.test\" is not a domain"},
        {"{'allow':{'a.test':[],'A.test.':[]}}", "p.allow[\"A.test.\"] is the same domain"},
        {"{'allow':{'a.test':{}}}", "p.allow[\"a.test\"] must be an array"},
        {"{'subnets':[]}", "p.subnets must be an object"},
        {"{'subnets':{'denied':[]}}", "p.subnets.denied is an unknown field"},
        {"{'subnets':{'allow':'::/0'}}", "p.subnets.allow must be an array"},
        {"{'subnets':{'deny':['::/0','::/129']}}", "p.subnets.deny[1]: "},
        {WITH_RULE("{}"), RULE " must have exactly one"},
        {WITH_RULE("{'transform':[],'forwardURL':'https://b.test'}"), RULE " must have exactly"},
        {WITH_RULE("{'transform':{'headers':{'A':'hunter2'}}}"),
         RULE ".transform must be an array"},
        {WITH_RULE("{'transform':[{'header':{}}]}"), RULE ".transform[0].header is an unknown"},
        {WITH_HEADERS("['A: hunter2']"), RULE ".transform[0].headers must be an object"},
        {WITH_HEADERS("{'A: hunter2':''}"), RULE ".transform[0].headers has a header name"},
        {WITH_HEADERS("{':path':'/'}"), RULE ".transform[0].headers has a header name"},
        {WITH_HEADERS("{'':'x'}"), RULE ".transform[0].headers has a header name"},
        {WITH_HEADERS("{'A':1}"), RULE ".transform[0].headers[\"A\"] must be a string"},
        {WITH_HEADERS("{'A':'hunter2\\n'}"), RULE ".transform[0].headers[\"A\"] cannot hold"},
        {WITH_HEADERS("{'A':'hunter2\\rB: c'}"), RULE ".transform[0].headers[\"A\"] cannot hold"},
        {WITH_HEADERS("{'A':'hunter2','a':'hunter2'}"), RULE ".transform[0].headers has a twice"},
        {WITH_HEADERS("{'Content-Length':'1'}"), RULE ".transform[0].headers cannot set Content-"},
        {WITH_HEADERS("{'transfer-encoding':'x'}"), RULE ".transform[0].headers cannot set trans"},
        {WITH_HEADERS("{'Host':'b.test:hunter2'}"), RULE ".transform[0].headers[\"Host\"] must be"},
        {WITH_HEADERS("{'host':'b.test/'}"), RULE ".transform[0].headers[\"host\"] must be"},
        {WITH_RULE("{'forwardURL':'http://b.test'}"), RULE ".forwardURL must be"},
        {WITH_RULE("{'forwardURL':'https://b.test/?hunter2'}"), RULE ".forwardURL must be"},
        {WITH_RULE("{'forwardURL':'https://b.test/#a'}"), RULE ".forwardURL must be"},
        {WITH_RULE("{'forwardURL':'https://me:hunter2@b.test'}"), RULE ".forwardURL must be"},
        {WITH_RULE("{'response':{}}"), RULE ".response.statusCode must be"},
        {WITH_RULE("{'response':{'statusCode':199}}"), RULE ".response.statusCode must be"},
        {WITH_RULE("{'response':{'statusCode':600}}"), RULE ".response.statusCode must be"},
        {WITH_RULE("{'response':{'statusCode':200.5}}"), RULE ".response.statusCode must be"},
        {WITH_RULE("{'response':{'statusCode':200,'body':''}}"), RULE ".response.contentType is"},
        {WITH_RULE("{'response':{'statusCode':200,'contentType':'a\\n'}}"),
         RULE ".response.contentType cannot hold"},
        {WITH_RULE("{'response':{'statusCode':304,'body':'','contentType':'a/b'}}"),
         RULE ".response.body cannot go"},
        {WITH_RULE("{'response':{'statusCode':200,'headers':{'Upgrade':'x'}}}"),
         RULE ".response.headers cannot set Upgrade"},
        {WITH_MATCH("{'methods':['GET']}"), RULE ".match.methods is an unknown field"},
        {WITH_MATCH("{'method':'GET'}"), RULE ".match.method must be an array"},
        {WITH_MATCH("{'method':['delete']}"), RULE ".match.method[0] must be in capitals"},
        {WITH_MATCH("{'path':{'startsWith':'admin'}}"), RULE ".match.path.startsWith can match no"},
        {WITH_MATCH("{'path':{'exact':'/v1?x=1'}}"), RULE ".match.path.exact can match no path"},
        {"{'allow':{'a.test':[{'transform':[{'headers':{'k':'<redacted>'}}]}]}}",
         RULE ".transform[0].headers[\"k\"] is from a policy that was read back"},
        {WITH_MATCH("{'method':[]}"), RULE ".match.method is empty"},
        {WITH_MATCH("{'method':['GET, PUT']}"), RULE ".match.method[0] must be one method"},
        {WITH_MATCH("{'path':'/a'}"), RULE ".match.path must be an object"},
        {WITH_MATCH("{'path':{}}"), RULE ".match.path must have exactly one"},
        {WITH_MATCH("{'path':{'exact':'/','regex':'/'}}"), RULE ".match.path must have exactly"},
        {WITH_MATCH("{'path':{'regex':'('}}"), RULE ".match.path.regex is not a valid regex"},
        {WITH_MATCH("{'queryString':[{'name':{}}]}"), RULE ".match.queryString[0].name is an"},
        {WITH_MATCH("{'headers':[{},{'value':{'regex':'hunter2('}}]}"),
         RULE ".match.headers[1].value.regex is not"},
    };
    for (EACH(it, cases)) {
        auto_json *value = parse_json((*it)[0]);
        assert_refused(value, (*it)[1]);
    }
    assert_refused(NULL, "p must be an object");
    auto_json *with_nul = JSON("{s[s%]}", "allow", "a.test\0.b", (size_t)9);
    assert_refused(with_nul, "p.allow[0] cannot hold a NUL");
}

static json_t *repeated(const char *item, size_t count)
{
    json_t *array = json_array();
    while (count-- > 0)
        json_array_append_new(array, parse_json(item));
    return array;
}

static void sizes_are_bounded(void **state)
{
    struct error err;
    auto_json *domains = JSON("{so}", "allow", repeated("'a.test'", POLICY_DOMAINS_MAX));
    auto_policy full = policy_parse(domains, "p", &err);
    assert_non_null(full);
    json_array_append_new(json_object_get(domains, "allow"), json_string("b.test"));
    assert_refused(domains, "p.allow can have at most 1000 domains");

    auto_json *ranges = JSON("{s{so}}", "subnets", "deny", repeated("'::/0'", RANGES_MAX + 1));
    assert_refused(ranges, "p.subnets.deny can have at most 1000 items");

    const char *rule = "{'match':{'path':{'regex':'a'}},'transform':[]}";
    auto_json *rules = JSON("{s{so}}", "allow", "a.test", repeated(rule, DOMAIN_RULES_MAX + 1));
    assert_refused(rules, "p.allow[\"a.test\"] can have at most 100 items");
    auto_json *regexes = JSON("{s{so so so}}", "allow", "a.test", repeated(rule, 100), "b.test",
                              repeated(rule, 100), "c.test", repeated(rule, 100));
    assert_refused(regexes, "p.allow[\"c.test\"][56]: a policy can have at most 256 regexes");

    auto_buf text = {0};
    add_repeated(&text, 'a', HEADER_VALUE_MAX + 1);
    assert_int_equal(rule_check_header("A", text.data, "secret", &err), -1);
    assert_ok(rule_check_header("A", text.data + 1, "secret", &err));
    add_repeated(&text, 'a', POLICY_SIZE_MAX);
    auto_json *large = JSON("{ss}", "__note", text.data);
    assert_refused(large, "p can have at most 256 KiB");
}

static void with_nothing_allowed_nothing_is(void **state)
{
    static const char *const texts[] = {
        "{'mode':'deny-all'}",
        "{}",
        "{'allow':[]}",
        "{'allow':{}}",
        "{'allow':null,'mode':null}",
        "{'subnets':{'deny':['203.0.113.0/24']}}",
        "{'subnets':{'allow':[]},'__private':1}",
    };
    for (EACH(text, texts)) {
        auto_policy policy = policy_of(*text);
        check(!policy->is_open && policy->allowed.count == 0 &&
                  !policy_resolves(policy, "a.test") && !policy_find_domain(policy, "a.test"),
              "%s allows something", *text);
    }
}

static void lookups_follow_the_domains_if_there_are_any(void **state)
{
    auto_policy all = policy_of("{'mode':'allow-all'}");
    auto_policy star = policy_of("{'allow':['a.test','*']}");
    auto_policy ranges = policy_of("{'subnets':{'allow':['203.0.113.0/24']}}");
    auto_policy both = policy_of("{'allow':['A.test.'],'subnets':{'allow':['203.0.113.0/24']}}");
    assert_true(all->is_open && star->is_open && !ranges->is_open && !both->is_open);
    assert_true(policy_resolves(all, "b.test") && policy_resolves(ranges, "b.test"));
    assert_true(policy_resolves(both, "a.test") && !policy_resolves(both, "b.test"));
    assert_null(policy_find_domain(ranges, "b.test"));
}

static void the_most_specific_domain_wins(void **state)
{
    auto_policy policy =
        policy_of("{'allow':['*','*.test','api.*.test','*.a.test','www.a.test','*.*.test']}");
    static const char *const cases[][2] = {
        {"www.a.test", "www.a.test"}, {"api.a.test", "*.a.test"}, {"api.b.test", "api.*.test"},
        {"x.b.test", "*.*.test"},     {"a.test", "*.test"},       {"test", "*"},
        {"*.b.a.test", "*.a.test"},   {"*.test", "*.test"},
    };
    for (EACH(it, cases))
        assert_string_equal(policy_find_domain(policy, (*it)[0])->pattern, (*it)[1]);
}

static void a_denial_holds_for_ipv4_inside_ipv6(void **state)
{
    auto_policy policy = policy_of("{'allow':['*'],'subnets':{'deny':['203.0.113.0/25']}}");
    static const char *const denied[] = {"203.0.113.7", "::ffff:203.0.113.7",
                                         "64:ff9b::203.0.113.7", "2002:cb00:7107::1"};
    struct address address;
    for (EACH(text, denied))
        check(address_parse(*text, &address) && policy_find_denial(policy, address), "%s", *text);
    assert_true(address_parse("203.0.113.128", &address));
    assert_null(policy_find_denial(policy, address));
}

static void rules_hold_what_was_written(void **state)
{
    auto_policy bare = policy_of("{'allow':{'a.test':[]}}");
    auto_policy policy = policy_of(WITH_RULE(
        "{'transform':[{'headers':{'A':'1','Host':'b.test:8443'}},{},{'headers':{'a':'\\t2'}}]},"
        "{'forwardURL':'https://b.test/in/'},"
        "{'response':{'statusCode':403.0,'body':'no','contentType':'text/plain',"
        "'headers':{'content-type':'a/b','B':''}}},"
        "{'transform':[{'headers':{}}],'response':null}"));
    assert_true(policy->has_rules && !bare->has_rules);
    const struct rule *rules = policy->domains->rules;
    assert_true(rules[0].action == RULE_TRANSFORM && rules[0].header_count == 2);
    assert_string_equal(rules[0].headers[0].value, "\t2");
    assert_string_equal(rules[0].headers[1].name, "Host");
    assert_int_equal(rules[1].action, RULE_FORWARD);
    assert_string_equal(rules[1].forward_url, "https://b.test/in/");
    assert_true(rules[2].action == RULE_RESPOND && rules[2].status == 403);
    assert_bytes(rules[2].body, BYTES("no"));
    assert_string_equal(rules[2].content_type, "text/plain");
    assert_true(rules[2].header_count == 1 && text_equal(rules[2].headers->name, "B"));
    assert_true(rules[3].action == RULE_TRANSFORM && rules[3].header_count == 0);
}

static void the_response_form_has_no_header_value(void **state)
{
    static const char *const cases[][2] = {
        {"{'mode':'allow-all','__x':1}", "{'mode':'allow-all'}"},
        {"{'mode':'deny-all'}", "{'mode':'deny-all'}"},
        {"{}", "{'mode':'custom'}"},
        {"{'allow':[],'subnets':{'deny':['203.0.113.7/24'],'allow':null}}",
         "{'mode':'custom','allowedDomains':[],'deniedCIDRs':['203.0.113.7/24']}"},
        {"{'allow':['Z.test','a.test.'],'subnets':{'allow':['::/0']}}",
         "{'mode':'custom','allowedDomains':['Z.test','a.test.'],'allowedCIDRs':['::/0']}"},
        {"{'allow':{'Z.test':[{'transform':[{'headers':{'X-Key':'hunter2','b':'hunter2'}}],"
         "'match':{'path':{'exact':'/','regex':null},'method':['GET'],'headers':null,'__x':1}}],"
         "'m.test':[],'a.test':[{'forwardURL':'https://b.test'},"
         "{'response':{'statusCode':204,'headers':{'A':'hunter2'}}}]}}",
         "{'mode':'custom','allowedDomains':['Z.test','m.test','a.test'],"
         "'injectionRules':[{'domain':'Z.test','headerNames':['X-Key','b'],"
         "'match':{'path':{'exact':'/'},'method':['GET']},'matchDimensions':['path','method']}],"
         "'forwardRules':[{'domain':'a.test','forwardURL':'https://b.test'}],"
         "'responseRules':[{'domain':'a.test','statusCode':204}]}"},
    };
    for (EACH(it, cases)) {
        auto_policy policy = policy_of((*it)[0]);
        auto_json *shown = policy_describe(policy);
        assert_json(shown, (*it)[1]);
    }
}

RUN_TESTS(TEST(a_malformed_policy_is_refused_by_field), TEST(sizes_are_bounded),
          TEST(with_nothing_allowed_nothing_is), TEST(lookups_follow_the_domains_if_there_are_any),
          TEST(the_most_specific_domain_wins), TEST(a_denial_holds_for_ipv4_inside_ipv6),
          TEST(rules_hold_what_was_written), TEST(the_response_form_has_no_header_value))
