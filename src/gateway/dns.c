#include "gateway/dns.h"

#include <arpa/nameser.h>

enum {
    IS_RESPONSE = 0x8000,
    OPCODE = 0x7800,
    TRUNCATED = 0x0200,
    WANTS_RECURSION = 0x0100,
    OFFERS_RECURSION = 0x0080,
};

/* A pointer to the name in the question. */
#define SAME_NAME (0xc000 | NS_HFIXEDSZ)
#define TTL_SECONDS 30

/* A first name has nothing to point back to, so compression is refused with the long labels. */
static bool take_name(struct bytes *in, char *ret_name)
{
    auto_buf text = {0};
    bool is_plain = true;
    for (uint64_t len; bytes_take_uint(in, 1, &len) && text.len < NS_MAXCDNAME;) {
        struct bytes label;
        if (len == 0) {
            if (!is_plain || !name_normalise(buf_bytes(&text), ret_name))
                *ret_name = '\0';
            return true;
        }
        if (len > NS_MAXLABEL || !bytes_take(in, len, &label))
            break;
        is_plain &= !memchr(label.at, '.', label.len);
        buf_add(&text, label.at, label.len);
        buf_add_text(&text, ".");
    }
    return false;
}

int dns_parse_query(struct bytes message, struct dns_query *ret)
{
    uint64_t id, flags, questions, type, class;
    struct bytes other_counts;
    if (!bytes_take_uint(&message, 2, &id) || !bytes_take_uint(&message, 2, &flags) ||
        !bytes_take_uint(&message, 2, &questions) || !bytes_take(&message, 6, &other_counts) ||
        (flags & IS_RESPONSE))
        return -1;
    *ret = (struct dns_query){.id = (uint16_t)id, .flags = (uint16_t)flags};
    struct bytes rest = message;
    if (questions != 1 || !take_name(&rest, ret->name) || !bytes_take_uint(&rest, 2, &type) ||
        !bytes_take_uint(&rest, 2, &class))
        return ns_r_formerr;
    ret->type = (uint16_t)type;
    ret->question = bytes_of(message.at, message.len - rest.len);
    bool is_transfer = type == ns_t_axfr || type == ns_t_ixfr;
    return (flags & OPCODE) || class != ns_c_in || is_transfer ? ns_r_notimpl : 0;
}

static void add_head(struct buf *out, const struct dns_query *query, unsigned flags, size_t answers)
{
    flags |= IS_RESPONSE | OFFERS_RECURSION | (query->flags & (OPCODE | WANTS_RECURSION));
    buf_add_uint(out, 2, query->id);
    buf_add_uint(out, 2, flags);
    buf_add_uint(out, 2, query->question.len > 0);
    buf_add_uint(out, 2, answers);
    buf_add_uint(out, 4, 0);
    buf_add(out, query->question.at, query->question.len);
}

void dns_add_response(struct buf *out, const struct dns_query *query, int rcode,
                      struct bytes addresses)
{
    add_head(out, query, (unsigned)rcode, addresses.len / NS_INADDRSZ);
    for (struct bytes address; bytes_take(&addresses, NS_INADDRSZ, &address);) {
        buf_add_uint(out, 2, SAME_NAME);
        buf_add_uint(out, 2, ns_t_a);
        buf_add_uint(out, 2, ns_c_in);
        buf_add_uint(out, 4, TTL_SECONDS);
        buf_add_uint(out, 2, address.len);
        buf_add(out, address.at, address.len);
    }
}

void dns_add_truncated(struct buf *out, const struct dns_query *query)
{
    add_head(out, query, TRUNCATED, 0);
}

void dns_add_relayed(struct buf *out, const struct dns_query *query, struct bytes response)
{
    struct bytes id, head, question;
    if (!bytes_take(&response, 2, &id) || !bytes_take(&response, NS_HFIXEDSZ - 2, &head) ||
        !bytes_take(&response, query->question.len, &question)) {
        add_head(out, query, ns_r_servfail, 0);
        return;
    }
    /* With the guest's own id, and its own spelling of the name. */
    buf_add_uint(out, 2, query->id);
    buf_add(out, head.at, head.len);
    buf_add(out, query->question.at, query->question.len);
    buf_add(out, response.at, response.len);
}

bool dns_has_answers(struct bytes response)
{
    struct bytes before;
    uint64_t count = 0;
    return bytes_take(&response, 6, &before) && bytes_take_uint(&response, 2, &count) && count > 0;
}
