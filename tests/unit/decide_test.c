#include "unit.h"

#include "gateway/decide.h"

#define OPEN "198.51.100.1"
#define RULES "[{'response':{'statusCode':204}}]"
#define LIST "{'allow':['a.test','*.b.test']}"
#define BROKERED "{'allow':{'a.test':" RULES "}}"
#define ALL "{'mode':'allow-all'}"
#define ALL_BROKERED "{'allow':{'*':[],'a.test':" RULES "}}"
#define SUBNETS                                                                                    \
    "{'allow':{'a.test':" RULES                                                                    \
    "},'subnets':{'allow':['198.51.100.0/28'],'deny':['198.51.100.2/32']}}"
#define SNI(name) .port = 443, .hello = HELLO_NAMED, .sni = name

static const struct {
    const char *policy, *address;
    struct facts facts;
    enum action action;
    const char *rule;
} cases[] = {
    {ALL, OPEN, {.port = 25}, ACTION_PASS, "allow-all"},
    {ALL, OPEN, {.is_udp = true, .port = 443}, ACTION_PASS, "allow-all"},
    {ALL, "203.0.113.1", {SNI("a.test")}, ACTION_DENY, "closed range"},
    {ALL, "", {.port = 80, .looked_up = "a.test"}, ACTION_PASS, "allow-all"},
    {ALL, "", {.port = 80}, ACTION_DENY, "default"},
    {"{'mode':'deny-all'}", OPEN, {.port = 443}, ACTION_DENY, "default"},
    {"{'allow':[]}", OPEN, {.port = 443}, ACTION_DENY, "default"},

    {LIST, OPEN, {.port = 443}, ACTION_INSPECT, "default"},
    {LIST, OPEN, {.port = 25, .looked_up = "a.test"}, ACTION_DENY, "default"},
    {LIST, OPEN, {.is_udp = true, .port = 443, .looked_up = "a.test"}, ACTION_DENY, "default"},
    {LIST, OPEN, {SNI("x.b.test")}, ACTION_PASS_NAME, "*.b.test"},
    {LIST, OPEN, {SNI("b.test"), .looked_up = "a.test"}, ACTION_DENY, "default"},
    {LIST,
     OPEN,
     {.port = 443, .looked_up = "a.test", .hello = HELLO_NAMELESS},
     ACTION_DENY,
     "default"},
    {LIST, "", {.port = 8080, .looked_up = "a.test", .hello = HELLO_PLAIN}, ACTION_DENY, "default"},

    {BROKERED, OPEN, {SNI("a.test")}, ACTION_BROKER, "a.test"},
    {BROKERED, OPEN, {SNI("a.test"), .is_postgres = true}, ACTION_PASS_NAME, "a.test"},
    {ALL_BROKERED, OPEN, {.port = 443}, ACTION_INSPECT, "allow-all"},
    {ALL_BROKERED, OPEN, {.port = 8443, .looked_up = "a.test"}, ACTION_INSPECT, "allow-all"},
    {ALL_BROKERED, OPEN, {.port = 22, .looked_up = "a.test"}, ACTION_PASS, "allow-all"},
    {ALL_BROKERED, OPEN, {SNI("a.test")}, ACTION_BROKER, "a.test"},
    {ALL_BROKERED, OPEN, {SNI("b.test")}, ACTION_PASS, "allow-all"},
    {ALL_BROKERED, OPEN, {.port = 443, .hello = HELLO_NAMELESS}, ACTION_PASS, "allow-all"},
    {ALL_BROKERED, OPEN, {.port = 443, .hello = HELLO_MALFORMED}, ACTION_DENY, "default"},
    {ALL_BROKERED, OPEN, {.is_udp = true, .port = 443}, ACTION_DENY, "default"},

    {SUBNETS, "198.51.100.2", {SNI("a.test")}, ACTION_DENY, "198.51.100.2/32"},
    {SUBNETS, OPEN, {SNI("a.test")}, ACTION_PASS, "198.51.100.0/28"},
    {SUBNETS, OPEN, {.is_udp = true, .port = 7}, ACTION_PASS, "198.51.100.0/28"},
    {SUBNETS, "198.51.100.99", {SNI("a.test")}, ACTION_BROKER, "a.test"},
    {"{'subnets':{'allow':['0.0.0.0/0']}}",
     "203.0.113.1",
     {.port = 80},
     ACTION_DENY,
     "closed range"},
};

static void each_flow_gets_its_verdict(void **state)
{
    struct error err;
    auto_ranges opened = {0};
    assert_ok(ranges_add_text(&opened, "198.51.100.0/24", "", &err));
    for (EACH(it, cases)) {
        auto_json *source = parse_json(it->policy);
        auto_policy policy = policy_parse(source, "policy", &err);
        check(policy, "%s", err.message);
        struct facts facts = it->facts;
        assert_true(!*it->address || address_parse(it->address, &facts.address));
        struct decision decision = decide(policy, &opened, &facts);
        check(decision.action == it->action && text_equal(decision.rule, it->rule),
              "case %td gave %d by %s", it - cases, decision.action, decision.rule);
    }
}

RUN_TESTS(TEST(each_flow_gets_its_verdict))
