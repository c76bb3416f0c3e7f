#include "egress/network.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "net/routes.h"

struct network *network_parse(const json_t *source, struct error *err)
{
    const json_t *private = json_object_get(source, "private");
    const json_t *proxy = json_object_get(source, "proxy");
    const char *source_address = json_text_at(private, "sourceAddress");
    auto_network network = network_hold(NEW(struct network));
    network->source = json_incref((json_t *)source);
    network->interface = json_text_at(private, "interface");
    network->policy = policy_parse(json_object_get(source, "policy"), "networkPolicy", err);
    if (!network->policy ||
        ranges_add_text(&network->opened, json_text_at(source, "opened"), "egress-allow", err) <
            0 ||
        ranges_add_json(&network->private_ranges, json_object_get(private, "ranges"), "ranges",
                        err) < 0 ||
        proxy_parse(json_text_at(proxy, "url"), json_text_at(proxy, "exceptions"), &network->proxy,
                    err) < 0)
        return NULL;
    if (*source_address && !address_parse(source_address, &network->source_address)) {
        error_set(err, 400, "bad_request", "sourceAddress is not an address");
        return NULL;
    }
    return TAKE(network);
}

struct network *network_hold(struct network *network)
{
    if (network)
        network->holders++;
    return network;
}

void network_release(struct network **pointer)
{
    struct network *network = TAKE(*pointer);
    if (!network || --network->holders > 0)
        return;
    policy_release(&network->policy);
    ranges_free(&network->opened);
    ranges_free(&network->private_ranges);
    proxy_free(&network->proxy);
    json_decref(network->source);
    free(network);
}

static void add_texts(json_t *list, const struct ranges *ranges)
{
    for (size_t i = 0; i < ranges->count; i++)
        json_array_append_new(list, json_string(ranges->items[i].text));
}

json_t *network_for_gateway(const struct network *network)
{
    json_t *opened = json_array();
    add_texts(opened, &network->opened);
    add_texts(opened, &network->private_ranges);
    /* When any of this changes, no open flow can be known to be right. */
    json_t *route = JSON("[s O? s]", json_text_at(network->source, "opened"),
                         json_object_get(network->source, "private"), network->proxy.url.address);
    return JSON("{sO sO? so so}", "policy", network->policy->source, "authority",
                json_object_get(network->source, "authority"), "opened", opened, "route", route);
}

bool reply_refuse(struct reply *reply, enum reply_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(reply->data, DETAIL_SIZE, format, args);
    va_end(args);
    reply->kind = kind;
    reply->len = (uint32_t)strlen(reply->data);
    return false;
}

static bool deny(struct reply *reply, const char *rule, const char *why)
{
    TEXT_COPY(reply->rule, rule);
    return reply_refuse(reply, REPLY_DENIED, "%s", why);
}

static bool is_daemons_port(const struct network *network, uint16_t port)
{
    const json_t *ports = json_object_get(network->source, "closedPorts");
    for (size_t i = 0; i < json_array_size(ports); i++)
        if (json_integer_value(json_array_get(ports, i)) == port)
            return true;
    return false;
}

static bool is_open(const struct network *network, struct address address, uint16_t port,
                    struct reply *reply)
{
    uint32_t ipv4;
    /* The kernel takes these for loopback. */
    if (!address_is_set(address) || (address_to_ipv4(address, &ipv4) && ipv4 == 0))
        return deny(reply, RULE_CLOSED, "the unspecified address is never dialled");
    int is_home = routes_lead_home(address);
    if (is_home < 0)
        return reply_refuse(reply, REPLY_UNREACHABLE, "find the route: %m");
    if (is_home && is_daemons_port(network, port))
        return deny(reply, RULE_CLOSED, "this is where Sandlot itself listens");
    if (ranges_find(&network->opened, address))
        return true;
    if (is_home)
        return deny(reply, RULE_CLOSED,
                    "an address of the host; only the operator can open it, with egress-allow");
    return !address_special_kind(address) || ranges_find(&network->private_ranges, address) ||
           deny(reply, RULE_CLOSED, REASON_CLOSED);
}

bool network_reaches(const struct network *network, struct address address, uint16_t port,
                     struct reply *reply)
{
    reply->dialled = address;
    const struct range *denial = policy_find_denial(network->policy, address);
    if (denial)
        return deny(reply, denial->text, REASON_DENIED_RANGE);
    struct address carried;
    return is_open(network, address, port, reply) &&
           (!address_carried_ipv4(address, &carried) || is_open(network, carried, port, reply));
}

bool network_proxies(const struct network *network, struct address address)
{
    return proxy_serves_address(&network->proxy, address) &&
           !ranges_find(&network->private_ranges, address);
}

bool network_trusts_alike(const struct network *a, const struct network *b)
{
    return json_equal(json_object_get(a->source, "trustFiles"),
                      json_object_get(b->source, "trustFiles")) &&
           text_equal(json_text_at(a->source, "guestCertificates"),
                      json_text_at(b->source, "guestCertificates"));
}

bool network_forwards_to(const struct network *network, const char *url)
{
    const struct policy *policy = network->policy;
    for (const struct domain *it = policy->domains; it < policy->domains + policy->domain_count;
         it++)
        for (size_t i = 0; i < it->rule_count; i++)
            if (it->rules[i].action == RULE_FORWARD && text_equal(it->rules[i].forward_url, url))
                return true;
    return false;
}
