/* Calls to the API, for the CLI. One client is one connection, for one thread. */
#pragma once

#include "base/json.h"
#include "config/home.h"
#include "http/conn.h"

struct client {
    char url[256];
    char token[2048];
    struct http_conn *conn;
    int64_t last_used;
};

/* Points the client at the home's daemon. Status 503 says that none is serving. */
int client_open_local(const struct home *home, struct client *ret, struct error *err);

/* Another client of the same server. */
struct client client_copy(const struct client *client);

void client_close(struct client *client);
#define auto_client CLEANUP(client_close) struct client

struct client_request {
    const char *method;
    const char *path;   /* with its query, percent-encoded */
    json_t *body;       /* taken; may be NULL */
    const char *accept; /* NULL for JSON */
};

/* Sends a request and reads the head of a successful response. The body is left in client->conn. */
int client_send(struct client *client, struct client_request request, struct error *err);

/* Returns the response's JSON, or NULL. */
json_t *client_call(struct client *client, const char *method, const char *path, json_t *body,
                    struct error *err);

/* Appends "/v2/sandboxes/NAME". */
void client_sandbox_path(const char *name, struct buf *out);
