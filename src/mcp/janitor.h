/*
 * A process that undoes what the server has done, once that has ended in whatever way. It cannot be
 * the server's own last act, since clients kill a server that is slow to leave.
 *
 * A chore is noted under a key, before the thing that it undoes wherever that is possible.
 */
#pragma once

#include "mcp/grant.h"
#include "mcp/pinned.h"

int janitor_start(const struct grant *grant, struct error *err);

/* Lets it begin, and waits for it. */
int janitor_finish(struct error *err);

/* Keyed by its name. One that `is_coming` is waited for, since its create goes on without us. */
void janitor_note_sandbox(struct pin pin, bool is_coming);
void janitor_note_port(struct pin pin, int64_t port);
/* Keyed by its path. Takes `body`, which may be NULL. */
void janitor_note_request(const char *method, const char *path, json_t *body);

void janitor_forget(const char *key);
