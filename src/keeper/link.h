/*
 * What daemon and keeper say to each other: a JSON object in each frame, with raw bytes in a
 * second frame where a request has some. A keeper outlives upgrades of the daemon, so members and
 * operations may be added, but never changed. docs/architecture.md lists the operations.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "wire/frame.h"

/* The descriptors that a keeper starts with. */
enum {
    KEEPER_FD_LINK = 3,
    KEEPER_FD_DIR, /* its session's folder, locked for as long as it lives */
    KEEPER_FD_COUNT,
};

enum link_frame {
    LINK_JSON = 1,
    LINK_DATA,
    LINK_STDERR
};

/* In that folder. */
#define KEEPER_SOCKET "keeper.sock"
#define KEEPER_RESULT "result.json"
#define KEEPER_NETWORK_LOG "network.log" /* and before it, the same with ".old" */
#define KEEPER_NETWORK_USED "network.used"

#define link_over(descriptor)                                                                      \
    ((struct frame_reader){.fd = (descriptor), .payload_max = FRAME_PAYLOAD_MAX})

void link_close(struct frame_reader *link);
#define auto_link CLEANUP(link_close) struct frame_reader

/* Takes `message`. A peer that is gone is 410 sandbox_stopped, here and below. */
int link_send(const struct frame_reader *link, json_t *message, struct error *err);
int link_send_data(const struct frame_reader *link, struct bytes data, struct error *err);
void link_send_error(const struct frame_reader *link, const struct error *error);

/* Returns NULL if the peer sent an error, or nothing in time. */
json_t *link_receive(struct frame_reader *link, int64_t deadline, struct error *err);
int link_receive_data(struct frame_reader *link, struct bytes *ret, int64_t deadline,
                      struct error *err);

int link_fail_stopped(struct error *err);
