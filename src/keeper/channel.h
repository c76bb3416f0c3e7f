/*
 * A process in the guest, as the keeper tracks it. What becomes of its output is up to its sink:
 * a command's goes to a record (commands.c), and a file call's or a terminal's to the connection
 * that asked for it (pipes.c). A connection to a port is tracked in the same way (ports.c). All of
 * this needs the keeper's lock.
 */
#pragma once

#include "keeper/keeper.h"

struct channel;

struct channel_sink {
    /* Returns false if the agent has sent more than it may. */
    bool (*output)(struct keeper *keeper, struct channel *channel, const struct frame *frame);
    /* After any other change of the members below. */
    void (*changed)(struct keeper *keeper, struct channel *channel);
    void (*free)(struct channel *channel);
};

enum channel_phase {
    CHANNEL_STARTING,
    CHANNEL_RUNNING,
    CHANNEL_REFUSED,
    CHANNEL_EXITED
};

struct channel {
    struct channel *next;
    const struct channel_sink *sink;
    int holders;
    uint32_t number;
    bool is_connection; /* to a port, and not a process */
    enum channel_phase phase;
    struct error *refusal; /* the starter's, while it waits */
    int exit_code;
    uint32_t window, uncredited;
    bool stdin_open, stdin_broken, stdout_closed;
    int64_t stdin_sent, stdin_taken;
};

struct channel *channel_hold(struct channel *channel);
void channel_release(struct channel **channel);
/* Declare it after HOLD, so that it is released first. */
#define auto_channel CLEANUP(channel_release) struct channel *

/* Gives it a number, and sends its first frame. */
void channel_open(struct keeper *keeper, struct channel *channel, enum agent_message type,
                  struct bytes payload);

/* Starts the process that `request` describes, and waits until it runs. */
int channel_start(struct keeper *keeper, struct channel *channel, const json_t *request,
                  struct error *err);

/* Returns false for a frame that no honest agent sends. */
bool channel_receive(struct keeper *keeper, const struct frame *frame);

/* Lets the agent send so much more output. */
void channel_credit(struct keeper *keeper, struct channel *channel, size_t bytes);

static inline bool channel_takes_input(const struct channel *channel)
{
    return channel->phase == CHANNEL_RUNNING && !channel->stdin_broken;
}

/* Sends as much as the window has room for, and returns how much that was. */
size_t channel_feed(struct keeper *keeper, struct channel *channel, struct bytes data);
void channel_close_input(struct keeper *keeper, struct channel *channel);
