#include "firewall/suggestion.h"

struct suggestion suggestion_new(void)
{
    return (struct suggestion){json_object(), json_object(), true};
}

void suggestion_free(struct suggestion *suggestion)
{
    json_decref(TAKE(suggestion->domains));
    json_decref(TAKE(suggestion->ranges));
}

/* Returns false if the set is full. */
static bool add_to(json_t *set, const char *key, size_t max)
{
    if (json_object_size(set) == max)
        return json_object_get(set, key);
    return json_object_set_new(set, key, json_true()) == 0;
}

void suggestion_add(struct suggestion *suggestion, const json_t *use)
{
    const char *cidr = json_text_at(use, "cidr");
    /* A range's name must be listed too, or it would not resolve once any other is. */
    const char *name = json_text_at(use, *cidr ? "name" : "domain");
    char domain[HOST_NAME_SIZE];
    struct range range;
    suggestion->complete &= *cidr || *name;
    if (*cidr)
        suggestion->complete &=
            range_parse(cidr, &range) && add_to(suggestion->ranges, cidr, RANGES_MAX);
    if (*name)
        suggestion->complete &= name_normalise(bytes_of_text(name), domain) &&
                                add_to(suggestion->domains, domain, POLICY_DOMAINS_MAX);
}

static int compare(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Returns NULL for an empty set. */
static json_t *sorted(json_t *set)
{
    auto_strings keys = {0};
    for (void *it = json_object_iter(set); it; it = json_object_iter_next(set, it))
        strings_add(&keys, json_object_iter_key(it));
    if (keys.count == 0)
        return NULL;
    qsort(keys.items, keys.count, sizeof *keys.items, compare);
    json_t *list = json_array();
    for (size_t i = 0; i < keys.count; i++)
        json_array_append_new(list, json_string(keys.items[i]));
    return list;
}

json_t *suggestion_finish(const struct suggestion *suggestion, const struct policy *current)
{
    json_t *domains = sorted(suggestion->domains), *ranges = sorted(suggestion->ranges);
    json_t *with_rules = json_array();
    for (size_t i = 0; i < json_array_size(domains); i++) {
        json_t *name = json_array_get(domains, i);
        const struct domain *domain = policy_find_domain(current, json_string_value(name));
        if (domain && domain->rule_count > 0)
            json_array_append(with_rules, name);
    }
    json_t *policy = domains || ranges ? JSON("{so* so*}", "allow", domains, "subnets",
                                              ranges ? JSON("{so}", "allow", ranges) : NULL)
                                       : JSON("{ss}", "mode", "deny-all");
    return JSON("{so sb so}", "networkPolicy", policy, "complete", suggestion->complete,
                "domainsWithRules", with_rules);
}
