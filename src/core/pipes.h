/* A process in the guest whose bytes pass through us and are not kept: a file call or a terminal.
 */
#pragma once

#include "core/keepers.h"

/* Takes what process_compose made, and returns once the process runs. */
int pipe_open(const struct core *core, const struct session *session, json_t *request,
              struct frame_reader *ret_link, struct error *err);

/* Each adds a frame to `out`, for the caller to write to the link. */
void pipe_add_input(struct buf *out, struct bytes data);
void pipe_add_end_of_input(struct buf *out);
void pipe_add_size(struct buf *out, int64_t terminal_size);

enum pipe_event {
    PIPE_QUIET,
    PIPE_STDOUT,
    PIPE_STDERR,
    PIPE_EXITED
};

struct pipe_output {
    struct bytes data;
    int exit_code;
};

/* Returns PIPE_QUIET at the deadline, and -1 if the guest was lost. */
int pipe_next(struct frame_reader *link, int64_t deadline, struct pipe_output *ret,
              struct error *err);
