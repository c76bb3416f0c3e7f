#include "egress/lookup.h"

#include <netdb.h>
#include <resolv.h>

#include "base/text.h"
#include "base/thread.h"
#include "wire/network.h"

/* From a guest's lookup to the connections that follow it. */
#define RECENT_MS 10000
#define RECENT_MAX 64

struct recent {
    char name[HOST_NAME_SIZE];
    int64_t deadline;
    struct lookup found;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct recent recents[RECENT_MAX];

/* A thread's resolver is its own. */
static void prepare_resolver(const struct network *network)
{
    res_init();
    /* With the host's search list, a name other than the one that was checked would be asked for.
     */
    _res.options &= ~(unsigned long)(RES_DNSRCH | RES_DEFNAMES);
    /* Behind a proxy, the resolver may never answer for names outside. */
    if (proxy_is_set(&network->proxy))
        _res.retrans = _res.retry = 1;
}

static void remember(const char *name, const struct lookup *found)
{
    HOLD(&lock);
    struct recent *slot = recents;
    for (size_t i = 0; i < RECENT_MAX && !text_equal(slot->name, name); i++)
        if (recents[i].deadline < slot->deadline || text_equal(recents[i].name, name))
            slot = &recents[i];
    TEXT_COPY(slot->name, name);
    slot->deadline = deadline_in(RECENT_MS);
    slot->found = *found;
}

static bool recall(const char *name, struct lookup *ret)
{
    HOLD(&lock);
    for (const struct recent *it = recents; it < recents + RECENT_MAX; it++) {
        if (text_equal(it->name, name) && monotonic_ms() < it->deadline) {
            *ret = it->found;
            return true;
        }
    }
    return false;
}

static struct lookup resolve(const struct network *network, const char *name)
{
    prepare_resolver(network);
    struct addrinfo *list, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_ADDRCONFIG};
    struct lookup found = {.failure = getaddrinfo(name, NULL, &hints, &list)};
    size_t counts[2] = {0};
    for (const struct addrinfo *it = found.failure ? NULL : list; it; it = it->ai_next) {
        /* Neither family may crowd the other out. */
        size_t *count = &counts[it->ai_family == AF_INET];
        if (*count < LOOKUP_ADDRESSES_MAX / 2 &&
            address_of_socket(it->ai_addr, &found.addresses[found.count])) {
            found.count++;
            ++*count;
        }
    }
    if (!found.failure)
        freeaddrinfo(list);
    if (found.count > 0 || proxy_is_set(&network->proxy))
        remember(name, &found);
    return found;
}

struct lookup lookup_recent(const struct network *network, const char *name)
{
    struct lookup found;
    return recall(name, &found) ? found : resolve(network, name);
}

bool lookup_is_proxied(const struct network *network, const char *name, const struct lookup *found)
{
    /* A proxy would take a single label for one of the company's own hosts. */
    return proxy_serves_name(&network->proxy, name) &&
           (found->count > 0 ? network_proxies(network, found->addresses[0]) : !!strchr(name, '.'));
}

void lookup_explain(const struct lookup *found, struct reply *reply)
{
    if (found->failure == EAI_NONAME || found->failure == EAI_NODATA)
        reply_refuse(reply, REPLY_NO_SUCH_NAME, "the name does not resolve");
    else
        reply_refuse(reply, REPLY_FAILED, "the host's resolver: %s", gai_strerror(found->failure));
}

/* To the guest, such an address would mean itself. */
static bool is_opened_loopback(const struct network *network, struct address address, uint32_t ipv4)
{
    return ipv4 >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET && ranges_find(&network->opened, address);
}

/* Where only a name lets TLS through, it is in the hello, and a CIDR needs the real address. */
static bool needs_name_for_proxy(const struct network *network, const char *name,
                                 const struct lookup *found)
{
    bool is_by_name = found->count == 0 || network->policy->is_open;
    for (size_t i = 0; i < found->count; i++)
        is_by_name &= !ranges_find(&network->policy->allowed, found->addresses[i]);
    return is_by_name && lookup_is_proxied(network, name, found);
}

void lookup_addresses(const struct network *network, const char *name, struct reply *reply)
{
    struct lookup found = resolve(network, name);
    /* A stand-in is of use only where the policy allows the name itself. */
    const struct domain *domain = policy_find_domain(network->policy, name);
    if (domain && needs_name_for_proxy(network, name, &found))
        return;
    for (size_t i = 0; i < found.count; i++) {
        uint32_t ipv4;
        if (address_to_ipv4(found.addresses[i], &ipv4) &&
            !(domain && is_opened_loopback(network, found.addresses[i], ipv4))) {
            memcpy(reply->data + reply->len, &(uint32_t){htonl(ipv4)}, sizeof ipv4);
            reply->len += sizeof ipv4;
        }
    }
    /* A rule may answer for a host that does not exist. */
    if (found.count == 0 && !(domain && domain->rule_count > 0))
        lookup_explain(&found, reply);
    else if (reply->len == 0 && !domain)
        reply_refuse(reply, REPLY_NO_SUCH_NAME, "the name has no IPv4 address");
}

void lookup_records(const struct network *network, const char *name, uint16_t type,
                    struct reply *reply)
{
    prepare_resolver(network);
    uint8_t query[NS_PACKETSZ];
    int len = res_mkquery(ns_o_query, name, ns_c_in, type, NULL, 0, NULL, query, sizeof query);
    if (len > 0)
        len = res_send(query, len, (uint8_t *)reply->data, sizeof reply->data - 1);
    if (len < 0)
        reply_refuse(reply, REPLY_FAILED, "the host's resolver did not answer");
    else if ((size_t)len >= sizeof reply->data - 1)
        reply_refuse(reply, REPLY_FAILED, "the answer is too long");
    else
        reply->len = (uint32_t)len;
}
