/* What docs/network.md says of a flow, as plainly as it can be put. It uses nothing of src/policy.
 */
#pragma once

#include <ctype.h>

#include "unit.h"

#define MODEL_ITEMS 6
#define MODEL_NAME_SIZE 64
#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

struct model_range {
    uint32_t first;
    unsigned bits;
};

struct model_ranges {
    struct model_range items[MODEL_ITEMS];
    size_t count;
};

struct model_domain {
    char pattern[MODEL_NAME_SIZE];
    bool has_rules;
};

struct model_policy {
    struct model_domain domains[MODEL_ITEMS];
    size_t domain_count;
    struct model_ranges allowed, denied, opened_by_operator;
};

struct model_flow {
    bool is_udp, is_tls, is_postgres;
    uint32_t address;
    uint16_t port;
    char server_name[MODEL_NAME_SIZE]; /* as it was sent, or "" */
};

enum outcome {
    DENIED,
    PASSES,
    PASSES_TO_THE_NAME,
    BROKERED,
    OUTCOMES
};

/* What is not routed on the internet. */
static const struct model_range closed_ranges[] = {
    {IPV4(0, 0, 0, 0), 8},      {IPV4(10, 0, 0, 0), 8},     {IPV4(100, 64, 0, 0), 10},
    {IPV4(127, 0, 0, 0), 8},    {IPV4(169, 254, 0, 0), 16}, {IPV4(172, 16, 0, 0), 12},
    {IPV4(192, 0, 0, 0), 24},   {IPV4(192, 0, 2, 0), 24},   {IPV4(192, 88, 99, 0), 24},
    {IPV4(192, 168, 0, 0), 16}, {IPV4(198, 18, 0, 0), 15},  {IPV4(198, 51, 100, 0), 24},
    {IPV4(203, 0, 113, 0), 24}, {IPV4(224, 0, 0, 0), 4},    {IPV4(240, 0, 0, 0), 4},
};

static const uint16_t ports_without_tls[] = {21, 22, 23, 25, 53, 80, 110, 143, 587, 3306};

static inline uint64_t model_range_size(struct model_range range)
{
    return UINT64_C(1) << (32 - range.bits);
}

static inline bool model_any_holds(const struct model_range *ranges, size_t count, uint32_t address)
{
    for (size_t i = 0; i < count; i++)
        if (address >= ranges[i].first && address < ranges[i].first + model_range_size(ranges[i]))
            return true;
    return false;
}

static inline bool model_holds(const struct model_ranges *ranges, uint32_t address)
{
    return model_any_holds(ranges->items, ranges->count, address);
}

static inline bool model_is_closed(uint32_t address)
{
    return model_any_holds(closed_ranges, ARRAY_LEN(closed_ranges), address);
}

static inline bool model_is_name(const char *name)
{
    for (; *name; name++)
        if (!isalnum((unsigned char)*name) && !strchr("-_.", *name))
            return false;
    return true;
}

static inline bool model_labels_match(const char *pattern, const char *name)
{
    for (;;) {
        size_t wanted = strcspn(pattern, "."), found = strcspn(name, ".");
        if (*pattern != '*' && (wanted != found || strncasecmp(pattern, name, found) != 0))
            return false;
        if (!pattern[wanted] || !name[found])
            return !pattern[wanted] && !name[found];
        pattern += wanted + 1;
        name += found + 1;
    }
}

/* A leading "*" may take further labels, one at a time. */
static inline bool model_matches(const char *pattern, const char *name)
{
    while (!model_labels_match(pattern, name)) {
        name = strchr(name, '.');
        if (*pattern != '*' || !name)
            return false;
        name++;
    }
    return true;
}

/* Read as a name, "*" is a label that only a wildcard matches. */
static inline bool model_is_more_specific(const char *inner, const char *outer)
{
    return strcasecmp(inner, outer) != 0 && model_matches(outer, inner) &&
           (*inner != '*' || model_matches(outer, PATH("*.%s", inner)));
}

/* Patterns can overlap with neither inside the other, so several may qualify. */
static inline bool model_may_win(const struct model_policy *policy, const char *pattern,
                                 const char *name)
{
    for (size_t i = 0; i < policy->domain_count; i++) {
        const char *rival = policy->domains[i].pattern;
        if (model_matches(rival, name) && model_is_more_specific(rival, pattern))
            return false;
    }
    return model_matches(pattern, name);
}

static inline bool model_lists(const struct model_policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->domain_count; i++)
        if (model_matches(policy->domains[i].pattern, name))
            return true;
    return false;
}

static inline const struct model_domain *model_domain(const struct model_policy *policy,
                                                      const char *pattern)
{
    for (size_t i = 0; i < policy->domain_count; i++)
        if (strcasecmp(policy->domains[i].pattern, pattern) == 0)
            return &policy->domains[i];
    return NULL;
}

static inline bool model_has_rules(const struct model_policy *policy)
{
    for (size_t i = 0; i < policy->domain_count; i++)
        if (policy->domains[i].has_rules)
            return true;
    return false;
}

static inline bool model_resolves(const struct model_policy *policy, const char *name)
{
    return policy->domain_count == 0 ? policy->allowed.count > 0 : model_lists(policy, name);
}

static inline bool model_port_has_tls(uint16_t port)
{
    for (EACH(other, ports_without_tls))
        if (*other == port)
            return false;
    return true;
}

/* The table under "Policies". `winner` is the domain that the server name goes by, or NULL. */
static inline enum outcome model_decide(const struct model_policy *policy,
                                        const struct model_flow *flow,
                                        const struct model_domain *winner)
{
    bool shows_name = flow->is_tls && *flow->server_name && model_port_has_tls(flow->port);
    if (model_holds(&policy->denied, flow->address))
        return DENIED;
    if (model_is_closed(flow->address) && !model_holds(&policy->opened_by_operator, flow->address))
        return DENIED;
    if (model_holds(&policy->allowed, flow->address))
        return PASSES;
    if (shows_name && winner && winner->has_rules && !flow->is_postgres)
        return BROKERED;
    if (model_domain(policy, "*")) {
        bool is_quic = flow->is_udp && flow->port == 443;
        bool is_odd = shows_name && flow->port == 443 && !model_is_name(flow->server_name);
        return model_has_rules(policy) && (is_quic || is_odd) ? DENIED : PASSES;
    }
    return shows_name && winner ? PASSES_TO_THE_NAME : DENIED;
}
