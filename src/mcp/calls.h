/* Tool calls in flight. Each has a thread and a connection of its own. */
#pragma once

#include <stdatomic.h>

#include "mcp/grant.h"
#include "mcp/transport.h"

/* What the client said of itself. */
struct peer {
    char name[128];
    bool can_elicit;
};

enum elicited {
    ELICITED_NOTHING,
    ELICITED_YES,
    ELICITED_NO,
};

struct tool_call {
    const struct grant *grant;
    const struct peer *peer;
    json_t *arguments;
    struct client client;
    const char *activity; /* for progress notifications */
    json_t *attachment;   /* content that goes beside the result; may be NULL */
    _Atomic enum elicited elicited;

    /* Private. */
    struct tool_call *next;
    const struct mcp_tool *tool;
    json_t *id, *progress_token;
    struct batch *batch;
    int64_t started_at, progress_at, patience;
    _Atomic int64_t question; /* the id of our request to the client, or 0 */
    atomic_bool is_cancelled;
};

/* Answers in its own time, unless the call is cancelled. `params` are those of tools/call. */
void calls_start(const struct grant *grant, const struct peer *peer, const struct mcp_tool *tool,
                 const json_t *id, const json_t *params, struct batch *batch);

void calls_cancel(const json_t *id);

/* Passes the client's response on to the call that asked. */
void calls_take_response(const json_t *response);

/* Cancels them all, refuses more, and waits until they have ended or the deadline has passed. */
void calls_end(int64_t deadline);

/*
 * Between these, the call's requests fail with CLIENT_INTERRUPTED once it is cancelled, an answer
 * is elicited, or the deadline passes. Otherwise they run to their end, so that we know their
 * effect.
 */
void call_begin_wait(struct tool_call *call, const char *activity, int64_t deadline);
void call_end_wait(struct tool_call *call);

/* Fails if the call is cancelled. */
int call_check(const struct tool_call *call, struct error *err);

/* Has the client ask its user for a yes or no, which arrives in `elicited`. */
void call_elicit(struct tool_call *call, const char *message);
/* Takes the question back if it is still open, and returns the answer. */
enum elicited call_end_eliciting(struct tool_call *call);

/* An argument that may be absent, as NULL or `fallback`. */
const char *call_text(const struct tool_call *call, const char *name);
int64_t call_int(const struct tool_call *call, const char *name, int64_t fallback);
