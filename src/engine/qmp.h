/* QEMU's control protocol. Replies are hostile: a guest may have taken over its VMM. */
#pragma once

#include "engine/machine.h"

/* Runs a command and waits for its reply. Takes `arguments`, which may be NULL. */
int qmp_call(struct machine *machine, const char *command, json_t *arguments, struct error *err);

/* The same, with a descriptor for the command to take. */
int qmp_call_with_fd(struct machine *machine, const char *command, json_t *arguments, int fd,
                     struct error *err);

struct qmp_migration {
    bool has_begun, has_completed;
};

/* Waits for the reply: after a refusal QEMU keeps the stream open, and never uses it. */
int qmp_begin_migration(struct machine *machine, const char *command, const char *uri,
                        struct qmp_migration *ret, struct error *err);
int qmp_await_migration(struct machine *machine, struct qmp_migration *migration,
                        struct error *err);
