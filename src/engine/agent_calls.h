/* Requests to a machine's agent that wait for their answer. Nothing else may read the stream. */
#pragma once

#include "engine/machine.h"
#include "wire/agent.h"

/* Generous, since a loaded host emulates slowly. A guest that is lost is noticed at once. */
#define AGENT_CALL_MS 120000

int agent_await_boot(struct machine *machine, int64_t deadline, struct error *err);

int agent_call(struct machine *machine, enum agent_message request, struct bytes payload,
               struct error *err);

/* Has it stage all but the workspace. */
int agent_set_up(struct machine *machine, struct error *err);

/* Does not wait. */
int agent_wake(struct machine *machine, struct error *err);

struct guest_identity {
    const char *hostname, *machine_id;
    const char *authority, *extra_certificates; /* PEM */
};

/* Also sets the clock and fresh entropy. */
int agent_refresh(struct machine *machine, const struct guest_identity *identity,
                  struct error *err);

int agent_mount(struct machine *machine, const char *overlay_options, struct error *err);

/* Fails with 400 for a path that a file takes, or a file system that its last writer broke. */
int agent_mount_drive(struct machine *machine, const struct drive_order *order, struct error *err);

/* Turns what core/process_request.h made into the payload of AGENT_RUN. */
void agent_encode_run(const json_t *request, struct buf *out);

/* Runs such a request to its end, and drops its output. */
int agent_rehearse(struct machine *machine, const json_t *request, struct error *err);

/*
 * Runs `node -v` as the user of such a request. Most programs share much of its
 * path, since it maps and links many libraries.
 */
int agent_rehearse_node(struct machine *machine, const json_t *like, struct error *err);

/* Turns the payload of AGENT_FAILED into an error that is safe to show. Returns -1. */
int agent_failure(struct bytes payload, struct error *err);

/* The same for a failure that is not the caller's, in words that say whose they are. */
int agent_report(struct bytes payload, struct error *err);

/* For what no honest agent sends. These return -1 too. */
int agent_breach(const char *what, struct error *err);
int agent_breach_by_frame(const struct frame *frame, struct error *err);
#define AGENT_OVERSIZE "a frame that is too large"
