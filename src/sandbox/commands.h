/* Commands, as the daemon sees them: it reads their records, and asks their keeper for the rest. */
#pragma once

#include "core/keepers.h"
#include "keeper/record.h"

#define COMMAND_ID_PREFIX "cmd_"

struct command {
    struct record_reader record;
    struct frame_reader link; /* says when the record has changed */
    bool following;
};

#define COMMAND_INIT ((struct command){.record = RECORD_READER_INIT, .link.fd = -1})

void command_close(struct command *command);
#define auto_command CLEANUP(command_close) struct command

/* Takes what process_compose made. Returns once the program runs, and follows it. */
int command_start(struct core *core, const struct session *session, const char *id, json_t *request,
                  struct command *ret, struct error *err);

/*
 * Must come before the two calls below, since records expire, and may be on another node. That is
 * never a 410, which would make a client resume the sandbox.
 */
int commands_fetch(struct core *core, const struct session *session, struct error *err);

int command_open(struct core *core, const struct session *session, const char *id,
                 struct command *ret, struct error *err);

/* An array of all the session's commands, oldest first, each as `shape` makes it. */
json_t *commands_list(struct core *core, const struct session *session,
                      json_t *(*shape)(const struct record_reader *));

/* Must come before the two calls below. */
int command_follow(struct core *core, struct command *command, struct error *err);

enum command_event {
    COMMAND_QUIET,
    COMMAND_OUTPUT,
    COMMAND_EXITED
};

/*
 * Returns the next event, COMMAND_QUIET at the deadline, or -1 if the guest was lost first.
 * Output starts from the beginning. With a NULL `ret_output` it is skipped.
 */
int command_next(struct command *command, int64_t deadline, struct frame *ret_output,
                 struct error *err);

int command_signal(struct core *core, struct command *command, int64_t signal, struct error *err);

struct stdin_write {
    struct bytes data;
    int64_t offset; /* -1 appends */
    bool close;
    /* Results. */
    int64_t total;
    bool stalled;
};

int command_write_stdin(struct core *core, struct command *command, struct stdin_write *write,
                        struct error *err);
