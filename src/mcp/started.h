/* What the tools ask the daemon about a command that has started. `path` is its path in the API. */
#pragma once

#include "client/stream.h"
#include "mcp/tools.h"

extern const char *const started_statuses[], *const started_streams[];

#define STATUS_RESULTS                                                                             \
    {"commandId", MEMBER_TEXT, REQUIRED},                                                          \
        {"status", MEMBER_CHOICE, REQUIRED, .choices = started_statuses},                          \
        {"exitCode", MEMBER_INT, OPTIONAL, "128 + n if signal n ended it."},                       \
    {                                                                                              \
        "note", MEMBER_TEXT, OPTIONAL                                                              \
    }

/* Waits until the deadline, which may be 0, for it to end. Returns the STATUS_RESULTS. */
json_t *started_status(struct tool_call *call, const char *id, const char *path, int64_t deadline,
                       struct error *err);

typedef void output_sink(void *sink, enum stream_record stream, struct bytes data);

/* Gives `add` all of its output so far, or with `follows` until it ends. */
int started_read_logs(struct tool_call *call, const char *path, bool follows, output_sink *add,
                      void *sink, struct error *err);

/* It is no failure if its session has ended. */
int started_signal(struct tool_call *call, const char *path, int signal, struct error *err);
