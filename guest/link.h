/* The agent's end of the stream to its keeper. Frames are queued, then sent in one write. */
#pragma once

#include "base/error.h"
#include "wire/agent.h"

/* Returns the descriptor to read frames from, which never changes, and queues the greeting. */
int link_open(struct error *err);

/* After the stream has ended: the host has not opened its end yet, or a save has reset it. */
void link_await_host(void);

void link_send(enum agent_message type, uint32_t channel, struct bytes payload);
void link_send_number(enum agent_message type, uint32_t channel, uint32_t number);
void link_send_failure(uint32_t channel, const char *message);
void link_flush(void);
