#include "gateway/decide.h"

#define HTTPS_PORT 443

static struct decision deny(const char *rule, const char *reason)
{
    return (struct decision){ACTION_DENY, rule, reason};
}

/* No client begins with TLS there, and on most of these it would wait for the server to speak. */
static bool is_plain_port(uint16_t port)
{
    static const uint16_t ports[] = {21, 22, 23, 25, 53, 80, 110, 143, 587, 3306};
    for (size_t i = 0; i < ARRAY_LEN(ports); i++)
        if (ports[i] == port)
            return true;
    return false;
}

static const struct domain *find_domain(const struct policy *policy, const char *name)
{
    return *name ? policy_find_domain(policy, name) : NULL;
}

static bool has_rules(const struct domain *domain)
{
    return domain && domain->rule_count > 0;
}

static struct decision decide_open(const struct policy *policy, const struct facts *facts)
{
    struct decision pass = {ACTION_PASS, RULE_ALLOW_ALL};
    if (!policy->has_rules)
        return pass;
    if (facts->is_udp && facts->port == HTTPS_PORT)
        return deny(RULE_DEFAULT, "QUIC would get round the policy's rules");
    if (facts->hello == HELLO_MALFORMED)
        return deny(RULE_DEFAULT, "the TLS hello or its name is malformed");
    /* A rule may answer for an origin that is never to be contacted. */
    bool may_meet_rules =
        facts->port == HTTPS_PORT || has_rules(find_domain(policy, facts->looked_up));
    if (!facts->is_udp && facts->hello == HELLO_UNSEEN && may_meet_rules &&
        !is_plain_port(facts->port))
        pass.action = ACTION_INSPECT;
    return pass;
}

static struct decision decide_listed(const struct policy *policy, const struct facts *facts,
                                     const struct domain *domain)
{
    if (policy->domain_count == 0)
        return deny(RULE_DEFAULT, "the policy does not allow this address");
    if (facts->is_udp)
        return deny(RULE_DEFAULT, "a domain allows only TLS over TCP; UDP needs a CIDR");
    if (facts->hello == HELLO_UNSEEN && !is_plain_port(facts->port))
        return (struct decision){ACTION_INSPECT, RULE_DEFAULT};
    if (facts->hello == HELLO_MALFORMED)
        return deny(RULE_DEFAULT, "the TLS hello or its name is malformed");
    if (facts->hello == HELLO_NAMELESS)
        return deny(RULE_DEFAULT, "TLS without a server name needs a CIDR");
    if (facts->hello != HELLO_NAMED)
        return deny(RULE_DEFAULT, "a domain allows only TLS; other protocols need a CIDR");
    if (!domain)
        return deny(RULE_DEFAULT, "the policy does not allow this name");
    return (struct decision){ACTION_PASS_NAME, domain->pattern};
}

struct decision decide(const struct policy *policy, const struct ranges *opened,
                       const struct facts *facts)
{
    const struct range *range;
    if (!address_is_set(facts->address)) {
        if (!*facts->looked_up)
            return deny(RULE_DEFAULT, "no name has this address any more; look it up again");
    } else if ((range = policy_find_denial(policy, facts->address))) {
        return deny(range->text, REASON_DENIED_RANGE);
    } else if (address_special_kind(facts->address) && !ranges_find(opened, facts->address)) {
        return deny(RULE_CLOSED, REASON_CLOSED);
    } else if ((range = ranges_find(&policy->allowed, facts->address))) {
        return (struct decision){ACTION_PASS, range->text};
    }

    const struct domain *domain = find_domain(policy, facts->sni);
    if (has_rules(domain) && !facts->is_postgres)
        return (struct decision){ACTION_BROKER, domain->pattern, .domain = domain};
    return policy->is_open ? decide_open(policy, facts) : decide_listed(policy, facts, domain);
}
