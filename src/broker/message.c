#include "broker/message.h"

#include <strings.h>

#define BODY_HELD_MAX (32 * KIB)

void message_free(struct message *message)
{
    buf_free(&message->line);
    buf_free(&message->fields);
    buf_free(&message->trailers);
    buf_free(&message->hop_names);
    buf_free(&message->unindexed);
    buf_free(&message->store);
    *message = (struct message){0};
}

bool message_has_room(const struct message *message)
{
    return message->body.len < BODY_HELD_MAX;
}

void message_add(struct message *message, struct bytes data)
{
    /* What waits is moved only once that frees as much, so the cost stays linear. */
    size_t spent = message->store.len - message->body.len;
    if (spent >= message->body.len) {
        buf_consume(&message->store, spent);
        spent = 0;
    }
    buf_add(&message->store, data.at, data.len);
    message->body = bytes_of(message->store.data + spent, message->store.len - spent);
}

struct bytes message_take(struct message *message, size_t max)
{
    struct bytes part = {0};
    bytes_take(&message->body, MIN(max, message->body.len), &part);
    message->taken += part.len;
    return part;
}

static bool is_hop_by_hop(const char *name, const void *hop_names)
{
    return strcasecmp(name, "content-length") != 0 &&
           (field_is_for_transport(name) || field_value_lists(hop_names, name));
}

void message_drop_hop_by_hop(struct message *message)
{
    fields_join(&message->fields, "connection", &message->hop_names);
    fields_drop_if(&message->fields, is_hop_by_hop, buf_text(&message->hop_names));
}

static bool cannot_trail(const char *name, const void *hop_names)
{
    return field_is_for_transport(name) || field_names_alike(name, "host") ||
           field_value_lists(hop_names, name);
}

void message_end(struct message *message)
{
    fields_drop_if(&message->trailers, cannot_trail, buf_text(&message->hop_names));
    message->ended = true;
}

bool message_is_bare(const struct message *message)
{
    return message->ended && message->taken + message->body.len + message->trailers.len == 0;
}
