#include "egress/requests.h"

#include "base/text.h"
#include "egress/dial.h"
#include "egress/lookup.h"
#include "egress/token.h"

bool request_is_slow(const struct network *network, const struct request *request)
{
    return request->kind > REQUEST_DATAGRAMS || !address_is_set(request->address) ||
           proxy_is_set(&network->proxy);
}

static int deny(struct reply *reply)
{
    TEXT_COPY(reply->rule, RULE_DEFAULT);
    reply_refuse(reply, REPLY_DENIED, "the policy does not allow it");
    return -1;
}

static int open_flow(const struct network *network, const struct request *request,
                     struct bytes wanted, struct reply *reply)
{
    const struct policy *policy = network->policy;
    int type = request->kind == REQUEST_STREAM ? SOCK_STREAM : SOCK_DGRAM;
    char name[HOST_NAME_SIZE];
    bool is_named = name_normalise(wanted, name) && policy_resolves(policy, name);
    if (address_is_set(request->address))
        return policy->is_open || ranges_find(&policy->allowed, request->address)
                   ? dial_address(network, type, request->address, is_named ? name : NULL,
                                  request->port, reply)
                   : deny(reply);
    if (!is_named || !policy_find_domain(policy, name) || (type == SOCK_DGRAM && !policy->is_open))
        return deny(reply);
    return dial_name(network, type, name, request->port, reply);
}

static int open_forward(const struct network *network, const char *forward_url, struct reply *reply)
{
    struct url url;
    struct error err;
    struct address address;
    char name[HOST_NAME_SIZE];
    if (url_parse(forward_url, &url, &err) < 0)
        return deny(reply);
    if (address_parse(url.host, &address))
        return dial_address(network, SOCK_STREAM, address, NULL, url.port, reply);
    return name_normalise(bytes_of_text(url.host), name)
               ? dial_name(network, SOCK_STREAM, name, url.port, reply)
               : deny(reply);
}

static int make_token(const struct network *network, const char *forward_url, struct reply *reply)
{
    auto_buf token = {0};
    struct error err;
    if (token_sign(json_object_get(network->source, "signer"), forward_url, &token, &err) < 0)
        reply_refuse(reply, REPLY_FAILED, "%s", err.message);
    else if (TEXT_COPY(reply->data, token.data))
        reply->len = (uint32_t)token.len;
    else
        reply_refuse(reply, REPLY_FAILED, "the token is too long");
    return -1;
}

static int look_up(const struct network *network, const struct request *request,
                   struct bytes wanted, struct reply *reply)
{
    char name[HOST_NAME_SIZE];
    if (!name_normalise(wanted, name) || !policy_resolves(network->policy, name))
        return deny(reply);
    if (request->kind == REQUEST_ADDRESSES)
        lookup_addresses(network, name, reply);
    else
        lookup_records(network, name, request->port, reply);
    return -1;
}

static int dispatch(const struct network *network, const struct request *request,
                    struct reply *reply)
{
    struct bytes wanted = bytes_of(request->name, strnlen(request->name, sizeof request->name));
    if (wanted.len == sizeof request->name)
        return deny(reply);
    switch (request->kind) {
    case REQUEST_STREAM:
    case REQUEST_DATAGRAMS:
        return open_flow(network, request, wanted, reply);
    case REQUEST_FORWARD:
    case REQUEST_TOKEN:
        if (!network_forwards_to(network, request->name))
            return deny(reply);
        return (request->kind == REQUEST_TOKEN ? make_token : open_forward)(network, request->name,
                                                                            reply);
    case REQUEST_ADDRESSES:
    case REQUEST_RECORDS:
        return look_up(network, request, wanted, reply);
    default:
        return deny(reply);
    }
}

int request_answer(const struct network *network, const struct request *request, struct reply *ret)
{
    *ret = (struct reply){REPLY_DONE, request->id};
    int fd = dispatch(network, request, ret);
    /* An earlier address of the name may have failed. */
    if (fd >= 0)
        *ret = (struct reply){REPLY_DONE, request->id, ret->dialled};
    return fd;
}
