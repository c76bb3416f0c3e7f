/*
 * Firecracker's sockets, which it makes in the folder that its jail shares: its API, and the way to
 * its guest's vsock. What comes from either is hostile.
 */
#pragma once

#include "engine/machine.h"

#define FIRECRACKER_API_SOCKET "api"
#define FIRECRACKER_VSOCK_SOCKET "vsock"

/* Waits for a VMM that has just been started to listen. */
int firecracker_connect(struct machine *machine, struct error *err);

/* Takes `body`. */
int firecracker_call(struct machine *machine, const char *method, const char *path, json_t *body,
                     struct error *err);

/* Waits for the agent to listen, and replaces the stream to it. */
int firecracker_dial_agent(struct machine *machine, int64_t deadline, struct error *err);
