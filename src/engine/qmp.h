/* QEMU's control protocol. Replies are hostile: a guest may have taken over its VMM. */
#pragma once

#include "engine/machine.h"

/* Runs a command and waits for its reply. Takes `arguments`, which may be NULL. */
int qmp_call(struct machine *machine, const char *command, json_t *arguments, struct error *err);

/* The same, with a descriptor for the command to take. */
int qmp_call_with_fd(struct machine *machine, const char *command, json_t *arguments, int fd,
                     struct error *err);

/* Runs a command that begins a migration. qmp_await_migration reads its reply and the outcome. */
int qmp_send(struct machine *machine, const char *command, json_t *arguments, struct error *err);
int qmp_await_migration(struct machine *machine, struct error *err);
