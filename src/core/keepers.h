/* The daemon's side of a keeper: finding it, asking it things, and clearing up after it. */
#pragma once

#include "core/core.h"
#include "keeper/link.h"

#define SESSION_ID_PREFIX "ses_"
/* For a keeper to answer what needs nothing from the guest. */
#define KEEPER_REPLY_MS 30000
/* Longer than a keeper waits for its guest. */
#define GUEST_REPLY_MS 180000

struct keeper_handle {
    char id[ID_SIZE]; /* the session's, once it is claimed */
    struct frame_reader link;
    int pidfd;
    json_t *authority; /* made while the machine started, for a sandbox that has none */
};

#define KEEPER_HANDLE_INIT ((struct keeper_handle){.link.fd = -1, .pidfd = -1})

/* Finds the keeper of a session that an earlier daemon started. */
bool keeper_adopt(const struct core *core, const char *id, struct keeper_handle *ret);

/* A keeper holds its folder from before it makes anything else, until it ends. */
bool keeper_is_gone(const struct core *core, const char *id);

/* Waits for the keeper to end, and kills it at the deadline. */
void keeper_await_end(const struct core *core, struct keeper_handle *keeper, int64_t deadline);
void keeper_handle_close(struct keeper_handle *keeper);

/* Kills the keeper of a session that has ended without it, if it lives. Its files stay. */
void keeper_end_leftover(const struct core *core, const char *id);

/* Ends a keeper whose machine nobody has used, and removes all that it made. */
void keeper_discard(const struct core *core, struct keeper_handle *keeper);

/* Opens a connection and sends `request`, which it takes. */
int keeper_request(const struct core *core, const char *session_id, json_t *request,
                   struct frame_reader *ret_link, struct error *err);

/* The same, and returns the answer. */
json_t *keeper_call(const struct core *core, const char *session_id, json_t *request,
                    struct error *err);

/* Returns the keeper's counters, or NULL if it has not given them by the deadline. */
json_t *keeper_status(const struct core *core, const char *session_id, int64_t deadline);
