/*
 * Calls about one very sandbox. The API goes by name, and a name passes to whoever creates it next,
 * so a sandbox is known here by its time of creation too.
 */
#pragma once

#include "client/client.h"

struct pin {
    const char *name;
    int64_t created_at; /* 0 matches any */
};

struct pin pin_of(const json_t *sandbox);

/* Returns the sandbox, its latest session and its routes. One that was replaced is 404. */
json_t *pinned_get(struct client *client, struct pin pin, struct error *err);
json_t *pinned_resume(struct client *client, struct pin pin, struct error *err);

/* With its snapshots. One that is gone already is no failure. */
int pinned_delete(struct client *client, struct pin pin, struct error *err);

/* Publishes or unpublishes one port, and leaves the others. Returns the routes after that. */
json_t *pinned_set_port(struct client *client, struct pin pin, int64_t port, bool publishes,
                        struct error *err);

/* The port's URL among the `routes` of a view, or NULL. */
const char *routes_find_url(const json_t *routes, int64_t port);

/* The path of the view's session, and `after`. */
#define VIEW_SESSION_PATH(view, after)                                                             \
    SESSION_PATH(json_text_at(json_object_get(view, "session"), "id"), after)
