/* The client's side: URLs, connecting, and requests. They collect in conn->output until http_flush.
 */
#pragma once

#include "http/conn.h"

#define URL_SIZE 1024

/* http or https, with no user name. */
struct url {
    bool secure;
    char host[256];      /* without brackets */
    char authority[272]; /* as written, for the Host header */
    char address[272];   /* HOST:PORT */
    uint16_t port;
    char path[URL_SIZE]; /* with its query; may be empty */
};

int url_parse(const char *text, struct url *ret, struct error *err);

/* `ca_file` may be empty. */
struct http_conn *http_connect(const struct url *url, const char *ca_file, int64_t deadline,
                               struct error *err);

/* Adds the request line and Host. The caller may add header lines, and then one of the below. */
void http_request_begin(struct http_conn *conn, const char *method, const char *path,
                        const char *host);

void http_request_body(struct http_conn *conn, const char *type, struct bytes body);

/* The body follows through http_stream_add and http_stream_end. */
void http_request_stream(struct http_conn *conn, const char *type);
