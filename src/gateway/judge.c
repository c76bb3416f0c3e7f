#include "gateway/judge.h"

#include <netinet/in.h>

#include "base/text.h"
#include "gateway/keeper.h"
#include "gateway/names.h"

#define FORBIDDEN "the policy has changed"

/* Under flows_lock. */
static struct policy *policy;
static struct ranges opened;
static json_t *route;

static bool denies_no_more(const struct policy *now, const struct policy *before)
{
    for (size_t i = 0; i < now->denied.count; i++) {
        const struct range *range = &now->denied.items[i];
        const struct range *old = ranges_find(&before->denied, range->first);
        if (!old || old->bits > range->bits)
            return false;
    }
    return true;
}

/* A flow is judged again by where it really leads. */
static bool is_still_allowed(const struct flow *flow)
{
    const struct decision *before = &flow->decision;
    struct facts facts = flow->facts;
    if (before->action == ACTION_PASS_NAME)
        TEXT_COPY(facts.looked_up, facts.sni);
    if (before->action == ACTION_PASS_NAME ||
        (before->action == ACTION_PASS && !address_is_set(facts.address)))
        facts.address = flow->dialled;
    struct decision now = decide(policy, &opened, &facts);

    switch (before->action) {
    case ACTION_DENY:
        return true;
    case ACTION_INSPECT:
        return now.action != ACTION_DENY;
    case ACTION_PASS:
        /* The guest chose the address, so a name counts only if we gave it that address. */
        if (now.action == ACTION_INSPECT)
            return policy->is_open ||
                   (*facts.looked_up && policy_find_domain(policy, facts.looked_up));
        return now.action == ACTION_PASS ||
               (now.action == ACTION_PASS_NAME && names_gave(facts.sni, flow->tuple.address));
    case ACTION_PASS_NAME:
        return now.action == ACTION_PASS || now.action == ACTION_PASS_NAME;
    case ACTION_BROKER:
        /* What an old credential opened, such as a WebSocket, ends with that credential. */
        return now.action == ACTION_BROKER &&
               json_equal(now.domain->source, before->domain->source) &&
               denies_no_more(policy, flow->policy);
    }
    return false;
}

static void review(struct flow *flow, void *rerouted)
{
    if (flow->policy && (*(bool *)rerouted || !is_still_allowed(flow)))
        flow_doom(flow, *(bool *)rerouted ? "the sandbox's network has changed" : FORBIDDEN);
}

int judge_configure(const json_t *configuration, uint32_t id, struct error *err)
{
    auto_policy parsed = policy_parse(json_object_get(configuration, "policy"), "policy", err);
    HOLD(&flows_lock);
    ranges_free(&opened);
    if (!parsed ||
        ranges_add_json(&opened, json_object_get(configuration, "opened"), "opened", err) < 0)
        return -1;
    policy_release(&policy);
    policy = TAKE(parsed);
    auto_json *old_route = route;
    route = json_incref(json_object_get(configuration, "route"));
    flows_visit(review, &(bool){!json_equal(route, old_route)});
    flows_confirm_when_clear(id);
    return 0;
}

struct facts judge_first_facts(const struct tuple *tuple)
{
    struct facts facts = {.is_udp = tuple->protocol == IPPROTO_UDP, .port = tuple->port};
    if (!names_is_stand_in(tuple->address))
        facts.address = address_of_ipv4(tuple->address);
    names_find(tuple->address, facts.looked_up);
    return facts;
}

enum action judge_flow(struct flow *flow, const struct facts *facts)
{
    HOLD(&flows_lock);
    policy_release(&flow->policy);
    flow->policy = policy_hold(policy);
    flow->facts = *facts;
    flow->decision = decide(policy, &opened, facts);
    return flow->decision.action;
}

enum reply_kind judge_dial(struct flow *flow, struct reply *ret)
{
    const struct facts *facts = &flow->facts;
    struct request request = {facts->is_udp ? REQUEST_DATAGRAMS : REQUEST_STREAM,
                              .port = facts->port};
    bool goes_by_name = flow->decision.action == ACTION_PASS_NAME;
    TEXT_COPY(request.name, goes_by_name ? facts->sni : facts->looked_up);
    if (!goes_by_name)
        request.address = facts->address;
    int fd = -1;
    keeper_ask(flow, &request, ret, &fd);

    /* The keeper may have answered by a policy that has been replaced since. */
    HOLD(&flows_lock);
    fd_drop(&flow->upstream_fd);
    flow->upstream_fd = fd;
    flow->dialled = ret->dialled;
    if (fd >= 0 && flow->policy != policy && !is_still_allowed(flow))
        flow_cancel(flow, FORBIDDEN);
    return ret->kind;
}

bool judge_name(const char *name, char ret_rule[HOST_NAME_SIZE])
{
    HOLD(&flows_lock);
    const struct domain *domain = *name ? policy_find_domain(policy, name) : NULL;
    bool is_all = domain && text_equal(domain->pattern, "*");
    text_copy(ret_rule, HOST_NAME_SIZE,
              is_all   ? RULE_ALLOW_ALL
              : domain ? domain->pattern
                       : RULE_DEFAULT);
    return *name && policy_resolves(policy, name);
}
