/*
 * Only the most specific domain of a policy gives a name its rules. So a secret cannot simply be
 * listed: its domain might allow more than the policy does, hide a wider domain's rules, or be
 * hidden by a narrower one. Instead, wherever an attached secret's domain overlaps an allowed one,
 * the overlap becomes a domain, and so does each overlap of that with any other. Each name there
 * then has one narrowest domain, which gets the rules that the name had, and all its secrets.
 */
#include "firewall/injection.h"

#include <strings.h>

#include "base/file.h"
#include "firewall/overlap.h"

static bool is_for(const json_t *secret, const char *pattern)
{
    const json_t *domains = json_object_get(secret, "domains");
    for (size_t i = 0; i < json_array_size(domains); i++)
        if (pattern_covers(json_string_value(json_array_get(domains, i)), pattern))
            return true;
    return false;
}

static bool sets_header(const json_t *rule, const char *wanted)
{
    const json_t *steps = json_object_get(rule, "transform");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const char *name;
        json_t *value;
        json_object_foreach (json_object_get(json_array_get(steps, i), "headers"), name, value)
            if (strcasecmp(name, wanted) == 0)
                return true;
    }
    return false;
}

struct filling {
    const json_t *secrets;
    size_t added; /* bytes; past a policy's limit nothing more is, since the result is refused */
    /* Where a header is being set. */
    const json_t *rule;
    const char *pattern;
};

static bool has_room(struct filling *filling, size_t len)
{
    return (filling->added += len) <= POLICY_SIZE_MAX;
}

static int expand(struct filling *filling, const char *text, struct buf *out, struct error *err)
{
    for (const char *reference; (reference = strstr(text, INJECTION_REFERENCE));) {
        const char *begin = reference + strlen(INJECTION_REFERENCE), *end = strstr(begin, "}}");
        if (!end)
            return fail_input(err, "its reference to a secret lacks the closing }}");
        const char *name = PATH("%.*s", (int)(end - begin), begin);
        const json_t *secret = json_object_get(filling->secrets, name);
        if (!secret)
            return fail_input(
                err, "the project has no secret \"%.128s\"; `sandlot secret set` stores one", name);
        if (!is_for(secret, filling->pattern))
            return fail_input(err, "the secret \"%s\" is not for this domain", name);
        /* An origin that serves many sites would hand it to whichever is named. */
        if (sets_header(filling->rule, "host"))
            return fail_input(err, "a rule that sets Host cannot use the secret \"%s\"", name);
        buf_add(out, text, (size_t)(reference - text));
        const char *value = json_text_at(secret, "value");
        if (has_room(filling, strlen(value)))
            buf_add_text(out, value);
        text = end + 2;
    }
    buf_add_text(out, text);
    return 0;
}

/* Removes each header that cannot be filled, and then fails with the last one's reason. */
static int fill_headers(struct filling *filling, json_t *headers, struct error *err)
{
    int result = 0;
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe (headers, next, name, value) {
        auto_buf filled = {0};
        if (expand(filling, json_string_value(value), &filled, err) == 0) {
            json_string_set(value, buf_text(&filled));
            continue;
        }
        result = fail_context(err, "the header %.64s for %s", name, filling->pattern);
        json_object_del(headers, name);
    }
    return result;
}

/* Sets `*ret` to a copy of the domain's rules, whether or not all could be filled. */
static int fill_rules(struct filling *filling, const struct domain *domain, json_t **ret,
                      struct error *err)
{
    int result = 0;
    *ret = domain->source ? json_deep_copy(domain->source) : json_array();
    for (size_t i = 0; i < json_array_size(*ret); i++) {
        filling->rule = json_array_get(domain->source, i);
        filling->pattern = domain->pattern;
        const json_t *steps = json_object_get(json_array_get(*ret, i), "transform");
        for (size_t k = 0; k < json_array_size(steps); k++)
            if (fill_headers(filling, json_object_get(json_array_get(steps, k), "headers"), err) <
                0)
                result = -1;
    }
    return result;
}

int injection_check(const struct policy *policy, const json_t *secrets, struct error *err)
{
    struct filling filling = {.secrets = secrets};
    for (size_t i = 0; i < policy->domain_count; i++) {
        auto_json *rules = NULL;
        if (fill_rules(&filling, &policy->domains[i], &rules, err) < 0)
            return -1;
    }
    return 0;
}

/* A rule that forwards or responds does not reach the secret's origin, and stays as it is. */
static void add_header(struct filling *filling, json_t *rule, const json_t *secret)
{
    const char *header = json_text_at(secret, "header"), *value = json_text_at(secret, "value");
    json_t *steps = json_object_get(rule, "transform");
    if (!json_is_array(steps) || sets_header(rule, "host") || sets_header(rule, header) ||
        !has_room(filling, strlen(header) + strlen(value)))
        return;
    if (json_array_size(steps) == 0)
        json_array_append_new(steps, JSON("{s{}}", "headers"));
    json_object_set_new(json_object_get(json_array_get(steps, 0), "headers"), header,
                        json_sprintf("%s%s", json_text_at(secret, "prefix"), value));
}

static void add_secret(struct filling *filling, json_t *rules, const json_t *secret)
{
    const json_t *last = json_array_get(rules, json_array_size(rules) - 1);
    if (!last || json_is_object(json_object_get(last, "match")))
        json_array_append_new(rules, JSON("{s[]}", "transform"));
    for (size_t i = 0; i < json_array_size(rules); i++)
        add_header(filling, json_array_get(rules, i), secret);
}

/* Adds `pattern`'s overlaps with the policy's domains to a set. */
static void overlap_policy(const char *pattern, const struct policy *policy, json_t *set)
{
    char overlap[HOST_NAME_SIZE];
    for (size_t i = 0; i < policy->domain_count; i++)
        if (overlap_find(pattern, policy->domains[i].pattern, overlap))
            json_object_set_new(set, overlap, json_true());
}

/* Returns the patterns as an object's keys. */
static json_t *find_overlaps(const struct policy *policy, const json_t *chosen, struct error *err)
{
    auto_json *domains = json_array();
    for (size_t i = 0; i < json_array_size(chosen); i++)
        json_array_extend(domains, json_object_get(json_array_get(chosen, i), "domains"));
    auto_json *set = json_object();
    for (size_t i = 0; i < json_array_size(domains) && json_object_size(set) <= POLICY_DOMAINS_MAX;
         i++)
        overlap_policy(json_string_value(json_array_get(domains, i)), policy, set);

    /* Keys keep their order, so the loop comes to those that it adds. */
    for (void *it = json_object_iter(set); it; it = json_object_iter_next(set, it)) {
        if (json_object_size(set) > POLICY_DOMAINS_MAX) {
            error_set(err, 400, "bad_request",
                      "the secrets' domains overlap the policy's in more than %d ways",
                      POLICY_DOMAINS_MAX);
            return NULL;
        }
        const char *pattern = json_object_iter_key(it);
        char overlap[HOST_NAME_SIZE];
        overlap_policy(pattern, policy, set);
        for (size_t i = 0; i < json_array_size(domains); i++)
            if (overlap_find(pattern, json_string_value(json_array_get(domains, i)), overlap))
                json_object_set_new(set, overlap, json_true());
    }
    return TAKE(set);
}

static json_t *rules_of(struct filling *filling, const struct domain *domain)
{
    json_t *rules;
    fill_rules(filling, domain, &rules, &(struct error){0});
    return rules;
}

static void add_overlap(struct filling *filling, const struct policy *policy, const json_t *chosen,
                        const char *pattern, json_t *allow)
{
    /* Read as a name, a pattern is matched by just those that cover it. */
    const struct domain *domain = policy_find_domain(policy, pattern);
    if (!domain || !has_room(filling, json_dumpb(domain->source, NULL, 0, JSON_COMPACT)))
        return;
    json_t *rules = rules_of(filling, domain);
    for (size_t i = 0; i < json_array_size(chosen); i++)
        if (is_for(json_array_get(chosen, i), pattern))
            add_secret(filling, rules, json_array_get(chosen, i));
    json_object_set_new(allow, pattern, rules);
}

json_t *injection_apply(const struct policy *policy, const json_t *secrets, const json_t *attached,
                        struct error *err)
{
    auto_json *chosen = json_array();
    for (size_t i = 0; i < json_array_size(attached); i++)
        json_array_append(chosen,
                          json_object_get(secrets, json_string_value(json_array_get(attached, i))));
    auto_json *overlaps = find_overlaps(policy, chosen, err);
    if (!overlaps)
        return NULL;
    if (!policy->has_rules && json_object_size(overlaps) == 0)
        return json_incref(policy->source);

    struct filling filling = {.secrets = secrets};
    auto_json *allow = json_object();
    for (size_t i = 0; i < policy->domain_count; i++)
        json_object_set_new(allow, policy->domains[i].pattern,
                            rules_of(&filling, &policy->domains[i]));
    for (void *it = json_object_iter(overlaps); it; it = json_object_iter_next(overlaps, it))
        add_overlap(&filling, policy, chosen, json_object_iter_key(it), allow);
    if (!has_room(&filling, 0)) {
        error_set(err, 400, "bad_request", "the policy would be over %d KiB",
                  (int)(POLICY_SIZE_MAX / KIB));
        return NULL;
    }
    return JSON("{sO sO*}", "allow", allow, "subnets", json_object_get(policy->source, "subnets"));
}
