/* Network policies, and the names, addresses and requests that are held against them. */
#include <strings.h>

#include "policy/policy.h"
#include "policy/regex.h"
#include "policy/target.h"
#include "support/fuzz.h"

#define HEADERS_MAX 8

static void replace_secrets(json_t *value, bool is_transform)
{
    const char *key;
    json_t *member;
    size_t i;
    json_array_foreach (value, i, member)
        replace_secrets(member, is_transform);
    json_object_foreach (value, key, member) {
        if (is_transform && json_is_string(member))
            json_string_set(member, "other");
        replace_secrets(member, is_transform || text_equal(key, "transform"));
    }
}

/* What the API shows must not depend on the values that are injected. */
static void check_description(const struct policy *policy)
{
    struct error err;
    auto_json *changed = json_deep_copy(policy->source);
    replace_secrets(changed, false);
    auto_policy twin = policy_parse(changed, "policy", &err);
    INVARIANT(twin);
    auto_json *shown = policy_describe(policy);
    auto_json *twin_shown = policy_describe(twin);
    INVARIANT(json_equal(shown, twin_shown));
}

static void check_rule(const struct rule *rule)
{
    for (const struct header *it = rule->headers; it && it < rule->headers + rule->header_count;
         it++) {
        INVARIANT(*it->name && !strpbrk(it->name, ": \t\r\n") && !strpbrk(it->value, "\r\n"));
        INVARIANT(strcasecmp(it->name, "content-length") != 0 &&
                  strcasecmp(it->name, "transfer-encoding") != 0);
    }
    INVARIANT(rule->action != RULE_FORWARD || text_after(rule->forward_url, "https://"));
    INVARIANT(rule->action != RULE_RESPOND || (rule->status >= 200 && rule->status <= 599));
}

/* The origin may tidy the path, and the request must then still meet the same rule. */
static void check_request(const struct domain *domain, struct rule_request request)
{
    struct error err;
    const struct rule *rule, *other;
    if (rules_select(domain->rules, domain->rule_count, &request, &rule, &err) < 0) {
        IS_REFUSAL(&err);
        return;
    }
    CLEANUP(path_readings_free) struct path_readings readings = {0};
    const char *query = strchrnul(request.target, '?');
    if (strpbrk(request.target, "%#") || !path_readings_find(request.target, &readings))
        return;
    for (size_t i = 1; i < readings.count; i++) {
        auto_buf tidied = {0};
        buf_printf(&tidied, "%s%s", buf_text(&readings.items[i].text), query);
        request.target = tidied.data;
        INVARIANT(rules_select(domain->rules, domain->rule_count, &request, &other, &err) < 0 ||
                  other == rule);
    }
}

/* A policy, and then lines: a name, a method, a target, and headers' names and values. */
static void fuzz_policy(struct bytes in)
{
    struct error err;
    auto_json *source = json_parse_object(fuzz_part(&in));
    if (!source)
        return;
    auto_policy policy = policy_parse(source, "policy", &err);
    if (!policy) {
        IS_REFUSAL(&err);
        return;
    }
    check_description(policy);
    char name[HOST_NAME_SIZE] = "a.test";
    name_normalise(bytes_of_text(fuzz_line(&in)), name);
    struct header headers[HEADERS_MAX];
    struct rule_request request = {.method = fuzz_line(&in), .headers = headers};
    request.target = fuzz_line(&in);
    for (; in.len > 0 && request.header_count < HEADERS_MAX; request.header_count++) {
        headers[request.header_count].name = fuzz_line(&in);
        headers[request.header_count].value = fuzz_line(&in);
    }
    const struct domain *best = policy_find_domain(policy, name);
    for (size_t i = 0; i < policy->domain_count; i++) {
        const struct domain *domain = &policy->domains[i];
        INVARIANT(!pattern_matches(domain->pattern, name) ||
                  (best && !pattern_is_narrower(domain->pattern, best->pattern)));
        for (size_t k = 0; k < domain->rule_count; k++)
            check_rule(&domain->rules[k]);
        check_request(domain, request);
    }
}

/* A search finds what an alternative of it finds, and never fails but at its limits. */
static void fuzz_regex(struct bytes in)
{
    struct error err;
    const char *pattern = fuzz_text(&in);
    struct bytes text = fuzz_part(&in);
    CLEANUP(regex_free) struct regex *regex = regex_compile(pattern, false, "regex", &err);
    if (!regex) {
        IS_REFUSAL(&err);
        return;
    }
    int found = regex_search(regex, text, &err);
    auto_buf wider = {0};
    buf_printf(&wider, "never|%s", pattern);
    CLEANUP(regex_free) struct regex *either = regex_compile(wider.data, false, "regex", &err);
    int found_too = either ? regex_search(either, text, &err) : -1;
    INVARIANT(found < 0 || found_too < 0 || found == found_too || bytes_have(text, "never"));
}

static void fuzz_range(struct bytes in)
{
    struct range range, again;
    struct address address, carried;
    if (!range_parse(fuzz_text(&in), &range))
        return;
    INVARIANT(range_parse(range.text, &again) && again.bits == range.bits &&
              text_equal(again.text, range.text));
    INVARIANT(address_is_within(range.first, range.first, range.bits));
    if (!address_parse(fuzz_text(&in), &address))
        return;
    struct policy policy = {.denied = {&range, 1}};
    bool carries = address_carried_ipv4(address, &carried);
    INVARIANT(!carries || !address_special_kind(carried) || address_special_kind(address));
    INVARIANT(!carries || !policy_find_denial(&policy, carried) ||
              policy_find_denial(&policy, address));
}

static void fuzz_patterns(struct bytes in)
{
    char outer[HOST_NAME_SIZE], inner[HOST_NAME_SIZE], name[HOST_NAME_SIZE];
    if (!pattern_normalise(fuzz_text(&in), outer) || !pattern_normalise(fuzz_text(&in), inner) ||
        !name_normalise(fuzz_part(&in), name))
        return;
    INVARIANT(!address_parse(name, &(struct address){0}) && pattern_covers(outer, outer));
    INVARIANT(!pattern_covers(outer, inner) || !pattern_matches(inner, name) ||
              pattern_matches(outer, name));
    INVARIANT(!pattern_is_narrower(outer, inner) || !pattern_is_narrower(inner, outer));
}

FUZZ_TARGET("policy", NULL, fuzz_policy, fuzz_regex, fuzz_range, fuzz_patterns)
