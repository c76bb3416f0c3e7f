/* Calls about one sandbox that several verbs make. Each returns the API's answer, or NULL. */
#pragma once

#include "cli/verbs.h"

#define SANDBOX_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* These two answer with a view: the sandbox and its latest session. */
json_t *get_sandbox(struct client *client, const char *name, struct error *err);
json_t *resume_sandbox(struct client *client, const char *name, struct error *err);

/* Connects, and gets the sandbox that the verb's first word names. */
json_t *open_sandbox(const struct home *home, const struct args *args, struct client *ret,
                     struct error *err);

json_t *stop_sandbox(struct client *client, const char *name, struct error *err);
json_t *remove_sandbox(struct client *client, const char *name, struct error *err);

/* `word` is a snapshot's id, or the name of a stopped sandbox, which stands for its current one. */
int find_snapshot(struct client *client, const char *word, struct buf *ret_id, struct error *err);

bool sandbox_is_running(const json_t *sandbox);

const char *view_name(const json_t *view);
const char *view_session_id(const json_t *view);
const char *view_cwd(const json_t *view);

/* A copy of the sandbox, with `routes` if it publishes ports. */
json_t *view_sandbox_with_routes(const json_t *view);

/* When the session will time out, in epoch milliseconds. */
int64_t session_deadline(const json_t *session);
