#include "policy/policy.h"

#include "base/text.h"
#include "policy/match.h"
#include "policy/shape.h"

static struct domain *add_domain(struct policy *policy, const char *spelling, const char *field,
                                 struct error *err)
{
    struct domain *domain = &policy->domains[policy->domain_count++];
    domain->spelling = spelling;
    if (pattern_normalise(spelling, domain->pattern)) {
        policy->is_open |= text_equal(domain->pattern, "*");
        return domain;
    }
    if (range_parse(spelling, &(struct range){0}))
        (void)fail_input(err, "%s: \"%s\" is an address, so it belongs in subnets.allow", field,
                         spelling);
    else
        (void)fail_input(err,
                         "%s: \"%.64s\" is not a domain like example.com or *.example.com: it must "
                         "be ASCII, with no scheme, port or path, and * stands for whole labels",
                         field, spelling);
    return NULL;
}

static int parse_domain_list(struct policy *policy, const json_t *list, const char *field,
                             struct error *err)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = PATH("%s[%zu]", field, i);
        const char *spelling = shape_text(json_array_get(list, i), HOST_NAME_SIZE, item, err);
        if (!spelling || !add_domain(policy, spelling, item, err))
            return -1;
    }
    return 0;
}

static int parse_rules(struct domain *domain, const json_t *list, size_t *regex_count,
                       const char *field, struct error *err)
{
    if (shape_array(list, DOMAIN_RULES_MAX, field, err) < 0)
        return -1;
    domain->source = list;
    domain->rule_count = json_array_size(list);
    domain->rules = must(calloc(domain->rule_count + 1, sizeof *domain->rules));
    for (size_t i = 0; i < domain->rule_count; i++) {
        const char *item = PATH("%s[%zu]", field, i);
        if (rule_parse(&domain->rules[i], json_array_get(list, i), item, err) < 0)
            return -1;
        if ((*regex_count += match_count_regexes(domain->rules[i].match)) > POLICY_REGEXES_MAX)
            return fail_input(err, "%s: a policy can have at most %d regexes", item,
                              POLICY_REGEXES_MAX);
    }
    return 0;
}

static int parse_domain_map(struct policy *policy, const json_t *map, const char *field,
                            struct error *err)
{
    auto_json *seen = json_object();
    size_t regex_count = 0;
    const char *spelling;
    json_t *rules;
    json_object_foreach ((json_t *)map, spelling, rules) {
        struct domain *domain = add_domain(policy, spelling, field, err);
        if (!domain)
            return -1;
        const char *item = PATH("%s[\"%s\"]", field, spelling);
        if (json_object_get(seen, domain->pattern))
            return fail_input(err, "%s is the same domain as \"%s\"", item,
                              json_text_at(seen, domain->pattern));
        json_put_text(seen, domain->pattern, spelling);
        if (parse_rules(domain, rules, &regex_count, item, err) < 0)
            return -1;
        policy->has_rules |= domain->rule_count > 0;
    }
    return 0;
}

static int parse_domains(struct policy *policy, const json_t *allow, const char *field,
                         struct error *err)
{
    if (!allow)
        return 0;
    if (!json_is_array(allow) && !json_is_object(allow))
        return fail_input(err, "%s must be an array of domains, or an object of their rules",
                          field);
    size_t count = json_array_size(allow) + json_object_size(allow);
    if (count > POLICY_DOMAINS_MAX)
        return fail_input(err, "%s can have at most %d domains", field, POLICY_DOMAINS_MAX);
    policy->domains = must(calloc(count + 1, sizeof *policy->domains));
    return json_is_array(allow) ? parse_domain_list(policy, allow, field, err)
                                : parse_domain_map(policy, allow, field, err);
}

static int parse_subnets(struct policy *policy, const json_t *subnets, const char *field,
                         struct error *err)
{
    if (!subnets)
        return 0;
    if (shape_object(subnets, MEMBERS("allow", "deny"), field, err) < 0 ||
        ranges_add_json(&policy->allowed, shape_member(subnets, "allow"), PATH("%s.allow", field),
                        err) < 0)
        return -1;
    return ranges_add_json(&policy->denied, shape_member(subnets, "deny"), PATH("%s.deny", field),
                           err);
}

static int parse(struct policy *policy, const char *field, struct error *err)
{
    const json_t *allow = shape_member(policy->source, "allow");
    const json_t *subnets = shape_member(policy->source, "subnets");
    if (shape_object(policy->source, MEMBERS("mode", "allow", "subnets"), field, err) < 0)
        return -1;
    if (!shape_member(policy->source, "mode")) {
        if (parse_domains(policy, allow, PATH("%s.allow", field), err) < 0)
            return -1;
        return parse_subnets(policy, subnets, PATH("%s.subnets", field), err);
    }

    const char *mode = json_text_at(policy->source, "mode");
    if (!text_equal(mode, "allow-all") && !text_equal(mode, "deny-all"))
        return fail_input(err, "%s.mode must be allow-all or deny-all, or be left out", field);
    if (allow || subnets)
        return fail_input(err, "%s.%s cannot go with a mode", field, allow ? "allow" : "subnets");
    if (text_equal(mode, "allow-all")) {
        policy->domains = NEW(struct domain);
        add_domain(policy, "*", field, err);
    }
    return 0;
}

struct policy *policy_parse(const json_t *value, const char *field, struct error *err)
{
    if (json_dumpb(value, NULL, 0, JSON_COMPACT) > POLICY_SIZE_MAX) {
        (void)fail_input(err, "%s can have at most %d KiB of JSON", field,
                         (int)(POLICY_SIZE_MAX / KIB));
        return NULL;
    }
    auto_policy policy = NEW(struct policy);
    policy->holders = 1;
    policy->source = json_deep_copy(value);
    return parse(policy, field, err) < 0 ? NULL : TAKE(policy);
}

struct policy *policy_hold(struct policy *policy)
{
    policy->holders++;
    return policy;
}

static void destroy(struct policy *policy)
{
    for (size_t i = 0; i < policy->domain_count; i++) {
        for (size_t k = 0; k < policy->domains[i].rule_count; k++)
            rule_free(&policy->domains[i].rules[k]);
        free(policy->domains[i].rules);
    }
    free(policy->domains);
    ranges_free(&policy->allowed);
    ranges_free(&policy->denied);
    json_decref(policy->source);
    free(policy);
}

void policy_release(struct policy **policy)
{
    if (*policy && --(*policy)->holders == 0)
        destroy(*policy);
    *policy = NULL;
}

const struct domain *policy_find_domain(const struct policy *policy, const char *name)
{
    const struct domain *best = NULL;
    for (size_t i = 0; i < policy->domain_count; i++) {
        const struct domain *domain = &policy->domains[i];
        if (pattern_matches(domain->pattern, name) &&
            (!best || pattern_is_narrower(domain->pattern, best->pattern)))
            best = domain;
    }
    return best;
}

bool policy_resolves(const struct policy *policy, const char *name)
{
    if (policy->domain_count == 0)
        return policy->allowed.count > 0;
    return policy_find_domain(policy, name);
}

const struct range *policy_find_denial(const struct policy *policy, struct address address)
{
    const struct range *range = ranges_find(&policy->denied, address);
    struct address carried;
    if (!range && address_carried_ipv4(address, &carried))
        return ranges_find(&policy->denied, carried);
    return range;
}
