/*
 * The keeper's state, shared by the files of this folder.
 *
 * Until its machine is claimed, a keeper runs straight-line code (start.c). After that the main
 * thread alone reads the agent's stream and keeps the deadline (session.c), and each connection
 * from the daemon gets a thread (listener.c). Those queue frames for the agent, so that nobody ever
 * blocks on a guest while holding the lock.
 */
#pragma once

#include "base/crypto.h"
#include "base/thread.h"
#include "egress/egress.h"
#include "engine/machine.h"
#include "keeper/intake.h"
#include "keeper/lease.h"
#include "keeper/link.h"
#include "keeper/samples.h"
#include "wire/agent.h"

/* The layer that the session writes in a slot. */
struct top {
    bool exists;
    char path[PATH_MAX]; /* empty for one that is thrown away */
    int fd;              /* changes under the keeper's lock */
    int64_t bytes;       /* of the disk */
    int seals;
};

struct keeper {
    struct machine *machine;
    struct egress *egress; /* NULL if the machine is not networked */
    struct top tops[AGENT_SLOTS];
    bool paused;
    int listen_fd;
    int wake_fd; /* rouses the main thread */
    int64_t cpu_ms_at_claim;
    int64_t output_limit, disk_reserve;

    _Atomic int64_t port_ingress, port_egress; /* bytes through published ports */

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct buf to_agent;
    int64_t expires_at; /* on the wall clock, as the API reports it */

    struct lease_watch lease;

    struct pace pace;
    struct channel *channels;
    uint32_t last_channel;
    int64_t output_kept;
    int open_pipes;
    int answers_owed; /* on channel 0, apart from the shutdown's */
    struct error last_answer;

    const char *stop_reason; /* NULL while the session runs */
    int64_t stop_requested_at;
    int64_t stop_deadline;
    bool discard;
    bool keep; /* its user did not ask for this end, so the disk is kept, persistent or not */
    struct error fault; /* why the session ended badly, if it did */

    struct samples samples;
};

/* start.c: each takes a request from the daemon. */
int keeper_start(struct keeper *keeper, const json_t *request, struct error *err);
int keeper_claim(struct keeper *keeper, const json_t *request, struct error *err);

/* session.c: runs the session to its end, and records how it ended. */
void keeper_supervise(struct keeper *keeper);

/* session.c: reads a connection's request, and carries it out. */
int keeper_dispatch(struct keeper *keeper, struct frame_reader *link, struct error *err);

/* With the lock held. */
void keeper_send(struct keeper *keeper, enum agent_message type, uint32_t channel,
                 struct bytes payload);
void keeper_send_number(struct keeper *keeper, enum agent_message type, uint32_t channel,
                        uint32_t number);
void keeper_fail_session(struct keeper *keeper, const char *fault);
int keeper_check_running(const struct keeper *keeper, struct error *err);

/* An operation answers on the link itself, unless it fails. */
typedef int keeper_operation(struct keeper *keeper, struct frame_reader *link,
                             const json_t *request, struct error *err);
