/* Random policies and flows, against flow_model.h. Nothing here opens a socket. */
#include "chance.h"
#include "flow_model.h"

#include "gateway/decide.h"

#define FLOWS_FOR_A_POLICY 50

static const char *const outcome_names[OUTCOMES] = {"denied", "passed", "passed by name",
                                                    "brokered"};

static const char *dotted(uint32_t address, char out[16])
{
    snprintf(out, 16, "%u.%u.%u.%u", address >> 24, address >> 16 & 255, address >> 8 & 255,
             address & 255);
    return out;
}
#define DOTTED(address) dotted(address, (char[16]){0})

/* Few labels, some of which begin or end others, so that names often match and nearly match. */
static void any_name(char out[MODEL_NAME_SIZE], bool has_wildcards)
{
    size_t len = 0;
    for (size_t labels = 1 + below(4); labels > 0; labels--) {
        const char *label = has_wildcards && one_in(3) ? "*" : ONE_OF("a", "A", "b", "ab", "_a-1");
        len += (size_t)sprintf(out + len, "%s%s", len ? "." : "", label);
    }
}

static void name_near(const struct model_policy *policy, char out[MODEL_NAME_SIZE])
{
    any_name(out, false);
    if (policy->domain_count == 0 || one_in(4))
        return;
    size_t len = (size_t)sprintf(out, "%s", one_in(6) ? ONE_OF("a", "a.", "b.b.") : "");
    for (const char *at = policy->domains[below(policy->domain_count)].pattern; *at; at++) {
        if (*at == '*')
            len += (size_t)sprintf(out + len, "%s", ONE_OF("a", "b", "ab", "B", "a.b"));
        else
            out[len++] = (char)(one_in(4) ? toupper(*at) : *at);
    }
    sprintf(out + len, "%s", one_in(8) ? ONE_OF("b", ".a") : "");
}

static uint32_t address_near(struct model_range range)
{
    uint32_t last = (uint32_t)(range.first + model_range_size(range) - 1);
    const uint32_t choices[] = {range.first - 1, range.first, last, last + 1,
                                range.first + (uint32_t)below(model_range_size(range))};
    return PICK(choices);
}

static uint32_t any_address(const struct model_policy *policy)
{
    const struct model_ranges *lists[] = {&policy->allowed, &policy->denied,
                                          &policy->opened_by_operator};
    const struct model_ranges *list = PICK(lists);
    if (list->count > 0 && !one_in(3))
        return address_near(list->items[below(list->count)]);
    return one_in(4) ? address_near(PICK(closed_ranges)) : any_word();
}

static void add_ranges(struct model_policy *policy, struct model_ranges *into)
{
    for (size_t count = one_in(2) ? 0 : below(MODEL_ITEMS + 1); into->count < count;) {
        struct model_range range = {any_address(policy), one_in(30) ? 0 : 1 + (unsigned)below(32)};
        range.first -= (uint32_t)(range.first % model_range_size(range));
        into->items[into->count++] = range;
    }
}

static struct model_policy any_policy(void)
{
    struct model_policy policy = {0};
    bool may_have_rules = one_in(2);
    for (size_t tries = below(MODEL_ITEMS + 1); tries > 0; tries--) {
        struct model_domain domain = {.has_rules = may_have_rules && one_in(2)};
        any_name(domain.pattern, true);
        if (!model_domain(&policy, domain.pattern))
            policy.domains[policy.domain_count++] = domain;
    }
    add_ranges(&policy, &policy.allowed);
    add_ranges(&policy, &policy.denied);
    add_ranges(&policy, &policy.opened_by_operator);
    return policy;
}

static json_t *write_ranges(const struct model_ranges *ranges)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ranges->count; i++) {
        struct model_range range = ranges->items[i];
        json_array_append_new(list, json_sprintf("%s/%u", DOTTED(range.first), range.bits));
    }
    /* It holds no IPv4 address. */
    if (ranges->count > 0 && one_in(4))
        json_array_append_new(list, json_string("::/0"));
    return list;
}

/* In any of the forms that say the same, with the domains in any rotation. */
static json_t *write_policy(const struct model_policy *policy)
{
    bool has_rules = model_has_rules(policy),
         has_ranges = policy->allowed.count + policy->denied.count > 0;
    bool is_mode = policy->domain_count == (model_domain(policy, "*") ? 1 : 0);
    if (is_mode && !has_rules && !has_ranges && one_in(2))
        return JSON("{ss}", "mode", policy->domain_count ? "allow-all" : "deny-all");

    json_t *allow = has_rules || one_in(2) ? json_object() : json_array();
    for (size_t i = 0, first = below(MODEL_ITEMS); i < policy->domain_count; i++) {
        const struct model_domain *domain = &policy->domains[(first + i) % policy->domain_count];
        const char *rules = domain->has_rules ? "[{'response':{'statusCode':204}}]" : "[]";
        if (json_is_array(allow))
            json_array_append_new(allow, json_string(domain->pattern));
        else
            json_object_set_new(allow, domain->pattern, parse_json(rules));
    }
    return JSON("{so s{so so}}", "allow", allow, "subnets", "allow", write_ranges(&policy->allowed),
                "deny", write_ranges(&policy->denied));
}

/* A model, and the real thing that was parsed from it. */
struct pair {
    struct model_policy model;
    struct policy *policy;
    struct ranges opened;
    struct buf text;
};

static void pair_free(struct pair *pair)
{
    policy_release(&pair->policy);
    ranges_free(&pair->opened);
    buf_free(&pair->text);
}
#define auto_pair CLEANUP(pair_free) struct pair

static struct pair pair_of(struct model_policy model)
{
    struct error err;
    struct pair pair = {model};
    auto_json *source = write_policy(&model);
    auto_json *opened = write_ranges(&model.opened_by_operator);
    json_append(source, &pair.text);
    buf_add_text(&pair.text, " with egress-allow ");
    json_append(opened, &pair.text);
    pair.policy = policy_parse(source, "policy", &err);
    check(pair.policy, "%s in %s", err.message, pair.text.data);
    assert_ok(ranges_add_json(&pair.opened, opened, "egress-allow", &err));
    return pair;
}

static const struct model_domain *winner_of(const struct pair *pair, const char *sent)
{
    char name[HOST_NAME_SIZE];
    if (!name_normalise(bytes_of_text(sent), name))
        return NULL;
    const struct domain *domain = policy_find_domain(pair->policy, name);
    return domain ? model_domain(&pair->model, domain->pattern) : NULL;
}

static void a_name_goes_by_its_most_specific_pattern_in_any_order(void **state)
{
    unsigned long listed = 0, rounds = chance_begin(2000);
    for (unsigned long round = 0; round < rounds; round++) {
        auto_pair pair = pair_of(any_policy());
        auto_pair again = pair_of(pair.model);
        for (int i = 0; i < FLOWS_FOR_A_POLICY; i++) {
            char sent[MODEL_NAME_SIZE], name[HOST_NAME_SIZE];
            name_near(&pair.model, sent);
            const struct model_domain *winner = winner_of(&pair, sent);
            const struct model_domain *other = winner_of(&again, sent);
            check(winner ? model_may_win(&pair.model, winner->pattern, sent)
                         : !model_lists(&pair.model, sent),
                  "%s goes by %s in %s", sent, winner ? winner->pattern : "none", pair.text.data);
            check(winner ? other && text_equal(winner->pattern, other->pattern) : !other,
                  "%s depends on the order of %s", sent, pair.text.data);
            assert_true(name_normalise(bytes_of_text(sent), name));
            check(policy_resolves(pair.policy, name) == model_resolves(&pair.model, sent),
                  "the lookup of %s in %s", sent, pair.text.data);
            listed += winner != NULL;
        }
    }
    fprintf(stderr, "%lu names, %lu of them listed\n", rounds * FLOWS_FOR_A_POLICY, listed);
}

static struct model_flow any_flow(const struct model_policy *policy)
{
    const uint16_t ports[] = {443, 443, 443, 5432, PICK(ports_without_tls), 1 + below(65535)};
    struct model_flow flow = {.is_udp = one_in(5)};
    flow.port = PICK(ports);
    flow.address = any_address(policy);
    flow.is_tls = !flow.is_udp && !one_in(5);
    flow.is_postgres = flow.is_tls && one_in(8);
    if (flow.is_tls && !one_in(8))
        name_near(policy, flow.server_name);
    if (*flow.server_name && one_in(12))
        flow.server_name[0] = *ONE_OF("*", " ", "/", "\\", "@", "\xe9");
    return flow;
}

/* Asks as the gateway does: at the first packet, and again once there is a hello. */
static struct decision follow(const struct pair *pair, const struct model_flow *flow)
{
    struct facts facts = {flow->is_udp, .address = address_of_ipv4(flow->address),
                          .port = flow->port};
    char name[HOST_NAME_SIZE] = "";
    bool is_named = name_normalise(bytes_of_text(flow->server_name), name);
    if (is_named && policy_resolves(pair->policy, name))
        TEXT_COPY(facts.looked_up, name);
    struct decision decision = decide(pair->policy, &pair->opened, &facts);
    if (decision.action != ACTION_INSPECT)
        return decision;
    assert_false(flow->is_udp);
    facts.is_postgres = flow->is_postgres;
    facts.hello = is_named             ? HELLO_NAMED
                  : *flow->server_name ? HELLO_MALFORMED
                  : flow->is_tls       ? HELLO_NAMELESS
                                       : HELLO_PLAIN;
    TEXT_COPY(facts.sni, is_named ? name : "");
    return decide(pair->policy, &pair->opened, &facts);
}

static enum outcome outcome_of(enum action action)
{
    assert_int_not_equal(action, ACTION_INSPECT);
    return action == ACTION_BROKER      ? BROKERED
           : action == ACTION_PASS_NAME ? PASSES_TO_THE_NAME
           : action == ACTION_PASS      ? PASSES
                                        : DENIED;
}

static void a_flow_gets_the_first_row_that_fits(void **state)
{
    unsigned long seen[OUTCOMES] = {0};
    for (unsigned long rounds = chance_begin(2000); rounds > 0; rounds--) {
        auto_pair pair = pair_of(any_policy());
        for (int i = 0; i < FLOWS_FOR_A_POLICY; i++) {
            struct model_flow flow = any_flow(&pair.model);
            const struct model_domain *winner = winner_of(&pair, flow.server_name);
            enum outcome expected = model_decide(&pair.model, &flow, winner);
            struct decision decision = follow(&pair, &flow);
            enum outcome found = outcome_of(decision.action);
            check(found == expected, "%s%s to %s:%u as \"%s\" is %s, not %s, in %s",
                  flow.is_postgres ? "PostgreSQL's " : "",
                  flow.is_udp   ? "UDP"
                  : flow.is_tls ? "TLS"
                                : "TCP",
                  DOTTED(flow.address), flow.port, flow.server_name, outcome_names[found],
                  outcome_names[expected], pair.text.data);
            if (found == BROKERED)
                assert_ptr_equal(model_domain(&pair.model, decision.domain->pattern), winner);
            seen[found]++;
        }
    }
    for (int outcome = 0; outcome < OUTCOMES; outcome++)
        fprintf(stderr, "%lu flows %s\n", seen[outcome], outcome_names[outcome]);
}

static void an_ipv4_address_is_judged_inside_an_ipv6_one_too(void **state)
{
    for (unsigned long rounds = chance_begin(2000); rounds > 0; rounds--) {
        auto_pair pair = pair_of(any_policy());
        uint32_t inner = any_address(&pair.model);
        /* Mapped, NAT64, and 6to4, all of which is closed. */
        const char *spellings[] = {PATH("::ffff:%s", DOTTED(inner)),
                                   PATH("64:ff9b::%s", DOTTED(inner)),
                                   PATH("2002:%x:%x::1", inner >> 16, inner & 0xffff)};
        for (EACH(text, spellings)) {
            struct address address;
            assert_true(address_parse(*text, &address));
            const struct range *denial = policy_find_denial(pair.policy, address);
            if (!denial || !text_equal(denial->text, "::/0"))
                check(!!denial == model_holds(&pair.model.denied, inner), "%s in %s", *text,
                      pair.text.data);
            bool is_closed = model_is_closed(inner) || text_after(*text, "2002:");
            check(!!address_special_kind(address) == is_closed, "%s", *text);
        }
    }
}

RUN_TESTS(TEST(a_name_goes_by_its_most_specific_pattern_in_any_order),
          TEST(a_flow_gets_the_first_row_that_fits),
          TEST(an_ipv4_address_is_judged_inside_an_ipv6_one_too))
