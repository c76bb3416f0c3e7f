#include "net/ruleset.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "net/netlink.h"
#include "wire/network.h"

#define TABLE "sandlot"
#define CHAIN "arriving"
#define MANGLE_PRIORITY (-150)
#define LOOPBACK_INDEX 1

static void mark_batch(struct netlink *batch, uint16_t type)
{
    struct nfgenmsg header = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    netlink_begin(batch, type, 0, BYTES_OF(header));
    netlink_end(batch);
}

static void begin_object(struct netlink *batch, uint16_t type)
{
    struct nfgenmsg header = {.nfgen_family = NFPROTO_INET};
    netlink_begin(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | NLM_F_APPEND | NLM_F_ACK,
                  BYTES_OF(header));
}

static void begin_step(struct netlink *batch, const char *name)
{
    netlink_nest(batch, NFTA_LIST_ELEM);
    netlink_put_text(batch, NFTA_EXPR_NAME, name);
    netlink_nest(batch, NFTA_EXPR_DATA);
}

static void end_step(struct netlink *batch)
{
    netlink_end(batch);
    netlink_end(batch);
}

static void put_value(struct netlink *batch, uint16_t type, struct bytes value)
{
    netlink_nest(batch, type);
    netlink_put(batch, NFTA_DATA_VALUE, value);
    netlink_end(batch);
}

static void require_loaded(struct netlink *batch, struct bytes value)
{
    begin_step(batch, "cmp");
    netlink_put_be32(batch, NFTA_CMP_SREG, NFT_REG_1);
    netlink_put_be32(batch, NFTA_CMP_OP, NFT_CMP_EQ);
    put_value(batch, NFTA_CMP_DATA, value);
    end_step(batch);
}

static void require_meta(struct netlink *batch, uint32_t key, struct bytes value)
{
    begin_step(batch, "meta");
    netlink_put_be32(batch, NFTA_META_KEY, key);
    netlink_put_be32(batch, NFTA_META_DREG, NFT_REG_1);
    end_step(batch);
    require_loaded(batch, value);
}

static void load_field(struct netlink *batch, uint32_t header, uint32_t offset, uint32_t len)
{
    begin_step(batch, "payload");
    netlink_put_be32(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
    netlink_put_be32(batch, NFTA_PAYLOAD_BASE, header);
    netlink_put_be32(batch, NFTA_PAYLOAD_OFFSET, offset);
    netlink_put_be32(batch, NFTA_PAYLOAD_LEN, len);
    end_step(batch);
}

static void require_no_syn(struct netlink *batch)
{
    const uint8_t syn = TH_SYN, none = 0;
    load_field(batch, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct tcphdr, th_flags), 1);
    begin_step(batch, "bitwise");
    netlink_put_be32(batch, NFTA_BITWISE_SREG, NFT_REG_1);
    netlink_put_be32(batch, NFTA_BITWISE_DREG, NFT_REG_1);
    netlink_put_be32(batch, NFTA_BITWISE_LEN, 1);
    put_value(batch, NFTA_BITWISE_MASK, BYTES_OF(syn));
    put_value(batch, NFTA_BITWISE_XOR, BYTES_OF(none));
    end_step(batch);
    require_loaded(batch, BYTES_OF(none));
}

static void load_value(struct netlink *batch, uint32_t target, struct bytes value)
{
    begin_step(batch, "immediate");
    netlink_put_be32(batch, NFTA_IMMEDIATE_DREG, target);
    put_value(batch, NFTA_IMMEDIATE_DATA, value);
    end_step(batch);
}

static void divert(struct netlink *batch, uint16_t port)
{
    const uint32_t address = htonl(INADDR_LOOPBACK);
    port = htons(port);
    load_value(batch, NFT_REG_1, BYTES_OF(address));
    load_value(batch, NFT_REG_2, BYTES_OF(port));
    begin_step(batch, "tproxy");
    netlink_put_be32(batch, NFTA_TPROXY_FAMILY, NFPROTO_IPV4);
    netlink_put_be32(batch, NFTA_TPROXY_REG_ADDR, NFT_REG_1);
    netlink_put_be32(batch, NFTA_TPROXY_REG_PORT, NFT_REG_2);
    end_step(batch);
}

/* Each rule is for one protocol, and only for what has the guest's address as its source. */
static void begin_rule(struct netlink *batch, uint8_t protocol)
{
    const uint8_t family = NFPROTO_IPV4;
    const uint32_t guest = htonl(NETWORK_GUEST);
    begin_object(batch, NFT_MSG_NEWRULE);
    netlink_put_text(batch, NFTA_RULE_TABLE, TABLE);
    netlink_put_text(batch, NFTA_RULE_CHAIN, CHAIN);
    netlink_nest(batch, NFTA_RULE_EXPRESSIONS);
    require_meta(batch, NFT_META_NFPROTO, BYTES_OF(family));
    require_meta(batch, NFT_META_L4PROTO, BYTES_OF(protocol));
    load_field(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, saddr), sizeof guest);
    require_loaded(batch, BYTES_OF(guest));
}

static void end_rule_with_accept(struct netlink *batch)
{
    begin_step(batch, "immediate");
    netlink_put_be32(batch, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    netlink_nest(batch, NFTA_IMMEDIATE_DATA);
    netlink_nest(batch, NFTA_DATA_VERDICT);
    netlink_put_be32(batch, NFTA_VERDICT_CODE, NF_ACCEPT);
    while (batch->depth > 0)
        netlink_end(batch);
}

static void add_chain(struct netlink *batch)
{
    begin_object(batch, NFT_MSG_NEWTABLE);
    netlink_put_text(batch, NFTA_TABLE_NAME, TABLE);
    netlink_end(batch);

    begin_object(batch, NFT_MSG_NEWCHAIN);
    netlink_put_text(batch, NFTA_CHAIN_TABLE, TABLE);
    netlink_put_text(batch, NFTA_CHAIN_NAME, CHAIN);
    netlink_put_text(batch, NFTA_CHAIN_TYPE, "filter");
    netlink_put_be32(batch, NFTA_CHAIN_POLICY, NF_DROP);
    netlink_nest(batch, NFTA_CHAIN_HOOK);
    netlink_put_be32(batch, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    netlink_put_be32(batch, NFTA_HOOK_PRIORITY, (uint32_t)MANGLE_PRIORITY);
    netlink_end(batch);
    netlink_end(batch);
}

int ruleset_install(uint16_t port)
{
    const uint32_t loopback = LOOPBACK_INDEX;
    auto_netlink batch = {0};
    mark_batch(&batch, NFNL_MSG_BATCH_BEGIN);
    add_chain(&batch);

    begin_rule(&batch, IPPROTO_TCP);
    require_meta(&batch, NFT_META_IIF, BYTES_OF(loopback));
    divert(&batch, port);
    end_rule_with_accept(&batch);

    begin_rule(&batch, IPPROTO_TCP);
    require_no_syn(&batch);
    end_rule_with_accept(&batch);

    begin_rule(&batch, IPPROTO_UDP);
    divert(&batch, port);
    end_rule_with_accept(&batch);

    mark_batch(&batch, NFNL_MSG_BATCH_END);
    return netlink_send(NETLINK_NETFILTER, &batch, NULL);
}
