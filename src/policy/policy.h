/* A network policy, parsed. It never changes, so threads share it by reference. */
#pragma once

#include "policy/address.h"
#include "policy/name.h"
#include "policy/rules.h"

#define POLICY_SIZE_MAX (256 * KIB) /* as compact JSON */
#define POLICY_DOMAINS_MAX 1000
#define POLICY_REGEXES_MAX 256
#define DOMAIN_RULES_MAX 100

struct domain {
    char pattern[HOST_NAME_SIZE];
    struct rule *rules;
    size_t rule_count;
    const json_t *source; /* its rules as they were written, or NULL */
    const char *spelling; /* the pattern as it was written */
};

struct policy {
    _Atomic int holders;
    json_t *source;
    struct domain *domains; /* allow-all is the one domain "*" */
    size_t domain_count;
    struct ranges allowed, denied;
    bool is_open;   /* "*" is among the domains */
    bool has_rules; /* for any domain */
};

/* Takes the request form. A malformed policy is refused whole, with its field named. */
struct policy *policy_parse(const json_t *value, const char *field, struct error *err);

struct policy *policy_hold(struct policy *policy);
void policy_release(struct policy **policy);
#define auto_policy CLEANUP(policy_release) struct policy *

/* The response form, which has no header's value. */
json_t *policy_describe(const struct policy *policy);

/* The most specific domain that matches the normalised name, or NULL. */
const struct domain *policy_find_domain(const struct policy *policy, const char *name);

/* Whether a guest may look the name up. */
bool policy_resolves(const struct policy *policy, const char *name);

/* The denied range that holds the address, or the IPv4 address that it carries. */
const struct range *policy_find_denial(const struct policy *policy, struct address address);
