/* Calls to the API, for the CLI. One client is one connection, for one thread. */
#pragma once

#include "base/json.h"
#include "config/home.h"
#include "http/request.h"

#define CLIENT_TOKEN_SIZE 2048

struct client {
    char url[URL_SIZE]; /* what other programs are told to use */
    struct url server;
    char socket_dir[PATH_MAX]; /* if not empty, calls go to the socket there and not to `server` */
    char ca_file[PATH_MAX];    /* empty for the system's trust */
    char token[CLIENT_TOKEN_SIZE];
    const char *project; /* NULL for the token's own */
    struct http_conn *conn;
    int64_t last_used;
    /* If set, it is called often while a response is awaited, and ends the wait by failing. */
    int (*watch)(void *watcher, struct error *err);
    void *watcher;
};

/* The status that `watch` fails with. */
#define CLIENT_INTERRUPTED 499

/* Points the client at the home's daemon, with no token. Status 503 says that none is serving. */
int client_open_local(const struct home *home, struct client *ret, struct error *err);

/* The URL may have a path, as behind a proxy. */
int client_open_remote(const char *url, const char *ca_file, struct client *ret, struct error *err);

int client_set_token(struct client *client, const char *token, struct error *err);
int client_read_token(struct client *client, const char *path, struct error *err);

/* Another client of the same server. */
struct client client_copy(const struct client *client);

void client_close(struct client *client);
#define auto_client CLEANUP(client_close) struct client

/* Connects if need be, and begins a request, to be continued as http/request.h says. */
int client_begin(struct client *client, const char *method, const char *path, struct error *err);

/* Sends what is left of it and reads the head of a successful response. */
int client_finish(struct client *client, struct error *err);

/* As http_read_more, for the body of the response. */
int client_read_more(struct client *client, struct error *err);

/* Reads the body of the response. Returns NULL if it is not a JSON object. */
json_t *client_read_json(struct client *client, struct error *err);

struct client_request {
    const char *method;
    const char *path;   /* with its query, percent-encoded */
    json_t *body;       /* taken; may be NULL */
    const char *accept; /* NULL for JSON */
};

/* Sends a request. client_finish reads the response, and tells if not all was sent. */
int client_write(struct client *client, struct client_request request, struct error *err);

/* Sends a request and reads the head of a successful response. The body is left in client->conn. */
int client_send(struct client *client, struct client_request request, struct error *err);

/* Returns the response's JSON, or NULL. */
json_t *client_call(struct client *client, const char *method, const char *path, json_t *body,
                    struct error *err);

/* `before`, `name` percent-encoded, and `after`. Lives as a PATH does. */
#define API_PATH(before, name, after) client_path((char[PATH_MAX]){0}, before, name, after)
#define SANDBOX_PATH(name, after) API_PATH("/v2/sandboxes/", name, after)
#define SNAPSHOT_PATH(id) API_PATH("/v2/sandboxes/snapshots/", id, "")
#define SESSION_PATH(id, after) API_PATH("/v2/sandboxes/sessions/", id, after)
const char *client_path(char out[PATH_MAX], const char *before, const char *name,
                        const char *after);

/* Adds a parameter to the path's query. */
void client_add_query(struct buf *path, const char *key, const char *value);
