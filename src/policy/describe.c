/* The form in which the API shows a policy. */
#include "policy/policy.h"
#include "policy/shape.h"

/* The clients' validators take no null. */
static json_t *copy_without_nulls(const json_t *value)
{
    json_t *copy;
    json_t *item;
    if (json_is_object(value)) {
        const char *key;
        copy = json_object();
        json_object_foreach ((json_t *)value, key, item)
            if (!json_is_null(item) && strncmp(key, "__", 2) != 0)
                json_object_set_new(copy, key, copy_without_nulls(item));
    } else if (json_is_array(value)) {
        size_t i;
        copy = json_array();
        json_array_foreach (value, i, item)
            json_array_append_new(copy, copy_without_nulls(item));
    } else {
        copy = json_deep_copy(value);
    }
    return copy;
}

static void put_copy(json_t *object, const char *key, const json_t *value)
{
    if (value)
        json_object_set_new(object, key, copy_without_nulls(value));
}

static void append_at(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append_new(json_object_get(object, key), item);
}

/* The JavaScript clients read the match itself, and Python's only which members it has. */
static void describe_match(const json_t *match, json_t *into)
{
    put_copy(into, "match", match);
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(into, "match"), key, value)
        append_at(into, "matchDimensions", json_string(key));
}

static void describe_rule(const struct domain *domain, size_t index, json_t *into)
{
    const struct rule *rule = &domain->rules[index];
    json_t *item = JSON("{ss}", "domain", domain->spelling);
    switch (rule->action) {
    case RULE_TRANSFORM:
        json_object_set_new(item, "headerNames", json_array());
        for (size_t i = 0; i < rule->header_count; i++)
            append_at(item, "headerNames", json_string(rule->headers[i].name));
        append_at(into, "injectionRules", item);
        break;
    case RULE_FORWARD:
        json_put_text(item, "forwardURL", rule->forward_url);
        append_at(into, "forwardRules", item);
        break;
    case RULE_RESPOND:
        json_put_int(item, "statusCode", rule->status);
        append_at(into, "responseRules", item);
        break;
    }
    describe_match(shape_member(json_array_get(domain->source, index), "match"), item);
}

json_t *policy_describe(const struct policy *policy)
{
    if (shape_member(policy->source, "mode"))
        return JSON("{ss}", "mode", json_text_at(policy->source, "mode"));

    json_t *shown = JSON("{ss}", "mode", "custom");
    if (shape_member(policy->source, "allow"))
        json_object_set_new(shown, "allowedDomains", json_array());
    const json_t *subnets = shape_member(policy->source, "subnets");
    put_copy(shown, "allowedCIDRs", shape_member(subnets, "allow"));
    put_copy(shown, "deniedCIDRs", shape_member(subnets, "deny"));
    for (size_t i = 0; i < policy->domain_count; i++) {
        const struct domain *domain = &policy->domains[i];
        append_at(shown, "allowedDomains", json_string(domain->spelling));
        for (size_t k = 0; k < domain->rule_count; k++)
            describe_rule(domain, k, shown);
    }
    return shown;
}
