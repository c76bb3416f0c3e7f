#include "net/netlink.h"

#include <endian.h>
#include <sys/socket.h>

#include "base/io.h"

#define ANSWER_MAX (32 * KIB)

void netlink_free(struct netlink *batch)
{
    buf_free(&batch->data);
}

static void add_padded(struct netlink *batch, struct bytes data)
{
    buf_add(&batch->data, data.at, data.len);
    buf_add(&batch->data, "\0\0\0", NLMSG_ALIGN(data.len) - data.len);
}

void netlink_begin(struct netlink *batch, uint16_t type, uint16_t flags, struct bytes header)
{
    struct nlmsghdr message = {.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags};
    batch->answers_due += (flags & NLM_F_ACK) != 0;
    batch->open[batch->depth++] = batch->data.len;
    add_padded(batch, BYTES_OF(message));
    add_padded(batch, header);
}

void netlink_nest(struct netlink *batch, uint16_t type)
{
    batch->open[batch->depth++] = batch->data.len;
    netlink_put(batch, type | NLA_F_NESTED, bytes_of(NULL, 0));
}

void netlink_end(struct netlink *batch)
{
    size_t start = batch->open[--batch->depth];
    void *head = batch->data.data + start;
    if (batch->depth == 0)
        ((struct nlmsghdr *)head)->nlmsg_len = (uint32_t)(batch->data.len - start);
    else
        ((struct nlattr *)head)->nla_len = (uint16_t)(batch->data.len - start);
}

void netlink_put(struct netlink *batch, uint16_t type, struct bytes value)
{
    struct nlattr attribute = {(uint16_t)(sizeof attribute + value.len), type};
    add_padded(batch, BYTES_OF(attribute));
    add_padded(batch, value);
}

void netlink_put_text(struct netlink *batch, uint16_t type, const char *text)
{
    netlink_put(batch, type, bytes_of(text, strlen(text) + 1));
}

void netlink_put_u32(struct netlink *batch, uint16_t type, uint32_t value)
{
    netlink_put(batch, type, BYTES_OF(value));
}

void netlink_put_be32(struct netlink *batch, uint16_t type, uint32_t value)
{
    netlink_put_u32(batch, type, htobe32(value));
}

int netlink_send(int protocol, const struct netlink *batch, struct buf *reply)
{
    /* The kernel has answered by the time that the write returns, so nothing here waits. */
    auto_fd fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
    if (fd < 0 || io_write_all(fd, buf_bytes(&batch->data), 0) < 0)
        return -1;
    auto_buf answer = {0};
    for (unsigned due = batch->answers_due; due > 0; buf_clear(&answer)) {
        if (io_read_some(fd, &answer, ANSWER_MAX, 0) < (ssize_t)NLMSG_LENGTH(sizeof(int)))
            return -1;
        const struct nlmsghdr *message = (const void *)answer.data;
        const struct nlmsgerr *verdict = NLMSG_DATA(message);
        if (message->nlmsg_type == NLMSG_ERROR && verdict->error != 0) {
            errno = -verdict->error;
            return -1;
        }
        if (message->nlmsg_type == NLMSG_ERROR) {
            due--;
        } else if (reply) {
            buf_clear(reply);
            buf_add(reply, NLMSG_DATA(message), answer.len - NLMSG_HDRLEN);
        }
    }
    return 0;
}
