#include "gateway/report.h"

#include <netinet/in.h>

#include "base/text.h"
#include "gateway/keeper.h"
#include "gateway/names.h"

static enum protocol protocol_of(const struct facts *facts)
{
    if (facts->is_udp)
        return PROTOCOL_UDP;
    if (facts->is_postgres)
        return PROTOCOL_POSTGRES;
    bool is_tls = facts->hello == HELLO_NAMED || facts->hello == HELLO_NAMELESS ||
                  facts->hello == HELLO_MALFORMED;
    return is_tls ? PROTOCOL_TLS : PROTOCOL_TCP;
}

struct event report_event(const struct flow *flow, enum verdict verdict)
{
    const struct facts *facts = &flow->facts;
    bool goes_by_name =
        flow->decision.action == ACTION_PASS_NAME || flow->decision.action == ACTION_BROKER;
    struct event event = {
        .verdict = (uint8_t)verdict,
        .protocol = (uint8_t)protocol_of(facts),
        .port = facts->port,
        .address = goes_by_name || address_is_set(flow->dialled) ? flow->dialled : facts->address,
    };
    TEXT_COPY(event.name, *facts->sni ? facts->sni : facts->looked_up);
    TEXT_COPY(event.rule, flow->decision.rule);
    return event;
}

void report_denied(const struct flow *flow)
{
    struct event event = report_event(flow, VERDICT_DENIED);
    TEXT_COPY(event.detail, flow->decision.reason);
    keeper_log(&event);
}

/* A domain covers a flow only if dialling its SNI would have led to the same place. */
static enum need need_of(const struct flow *flow)
{
    if (*flow->facts.sni &&
        (flow->decision.action != ACTION_PASS || names_gave(flow->facts.sni, flow->tuple.address)))
        return NEEDS_DOMAIN;
    return address_is_set(flow->dialled) ? NEEDS_ADDRESS : NEEDS_EVERYTHING;
}

/* Which of the names on an address the guest meant is not known, so each must go on resolving. */
static void note_other_names(const struct flow *flow, struct event event)
{
    auto_strings names = {0};
    names_list(flow->tuple.address, &names);
    for (size_t i = 1; i < names.count; i++) {
        TEXT_COPY(event.name, names.items[i]);
        keeper_note(&event);
    }
}

static bool skips_rules(const struct flow *flow)
{
    const struct domain *domain =
        *flow->facts.sni ? policy_find_domain(flow->policy, flow->facts.sni) : NULL;
    return domain && domain->rule_count > 0 && !flow->facts.is_postgres;
}

void report_allowed(const struct flow *flow)
{
    struct event event = report_event(flow, VERDICT_ALLOWED);
    event.need = (uint8_t)need_of(flow);
    if (flow->decision.action == ACTION_BROKER)
        TEXT_COPY(event.detail, "brokered");
    else if (skips_rules(flow))
        TEXT_COPY(event.detail,
                  "the CIDR comes first, so this name's rules and secrets do not apply");
    keeper_log(&event);
    if (event.need == NEEDS_ADDRESS)
        note_other_names(flow, event);
}

void report_undialled(const struct flow *flow, const struct reply *reply)
{
    struct event event =
        report_event(flow, reply->kind == REPLY_DENIED ? VERDICT_DENIED : VERDICT_FAILED);
    if (address_is_set(reply->dialled))
        event.address = reply->dialled;
    if (*reply->rule)
        TEXT_COPY(event.rule, reply->rule);
    TEXT_COPY(event.detail, reply->data);
    keeper_log(&event);
}

void report_end(const struct flow *flow, bool in_order)
{
    struct event event =
        report_event(flow, in_order || flow->guest_closed ? VERDICT_CLOSED : VERDICT_RESET);
    event.sent = flow->sent;
    event.received = flow->received;
    if (flow->cancelled || flow->reset_by)
        TEXT_COPY(event.detail, flow->cancelled ? flow->cancelled : flow->reset_by);
    keeper_log(&event);
}

void report_refusal(const struct tuple *tuple, enum verdict verdict, const char *why)
{
    struct event event = {
        .verdict = (uint8_t)verdict,
        .protocol = tuple->protocol == IPPROTO_TCP    ? PROTOCOL_TCP
                    : tuple->protocol == IPPROTO_UDP  ? PROTOCOL_UDP
                    : tuple->protocol == IPPROTO_ICMP ? PROTOCOL_ICMP
                                                      : PROTOCOL_OTHER,
        .port = tuple->port,
        .address = address_of_ipv4(tuple->address),
        .rule = RULE_DEFAULT,
    };
    names_find(tuple->address, event.name);
    TEXT_COPY(event.detail, why);
    keeper_log(&event);
}
