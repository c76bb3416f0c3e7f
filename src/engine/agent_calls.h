/* Requests to a machine's agent that wait for their answer. Nothing else may read the stream. */
#pragma once

#include "engine/machine.h"
#include "wire/agent.h"

/* Generous, since a loaded host emulates slowly. A guest that is lost is noticed at once. */
#define AGENT_CALL_MS 120000

int agent_await_boot(struct machine *machine, int64_t deadline, struct error *err);

int agent_call(struct machine *machine, enum agent_message request, struct bytes payload,
               struct error *err);

/* Sets the clock and fresh entropy, and the names unless `hostname` is NULL. */
int agent_refresh(struct machine *machine, const char *hostname, const char *machine_id,
                  struct error *err);

/* Runs an encoded struct agent_run to its end and drops its output. */
int agent_rehearse(struct machine *machine, struct bytes run, struct error *err);

/* Turns the payload of AGENT_FAILED into an error that is safe to show. Returns -1. */
int agent_failure(struct bytes payload, struct error *err);
