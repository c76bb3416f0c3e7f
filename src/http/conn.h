/* One HTTP/1.1 connection, read with blocking calls. Serves both the daemon and the CLI. */
#pragma once

#include <llhttp.h>
#include <openssl/types.h>

#include "base/buf.h"
#include "base/error.h"
#include "base/json.h"
#include "http/collector.h"

#define HTTP_HEAD_MAX (32 * KIB)
#define HTTP_REQUEST_ID_SIZE 129

struct http_conn {
    int fd;
    SSL *tls; /* NULL for plain HTTP */
    size_t head_max;
    llhttp_t parser;
    struct buf input;
    struct buf output; /* goes out on http_flush */

    /* The current message. */
    struct buf target;  /* or a response's reason */
    struct buf headers; /* name, NUL, value, NUL, and so on */
    struct buf body;    /* read and not yet taken */
    json_t *envelope;   /* see http/envelope.h; NULL unless a node has passed the request on */
    struct field_collector fields;
    bool head_done, message_done, continued;
    bool keep_alive;
    bool chunked_output;
    char request_id[HTTP_REQUEST_ID_SIZE]; /* see http_name_request */
    int status;                            /* of our response, or 0 before its head */
};

/* Takes the non-blocking socket. */
struct http_conn *http_conn_new(int fd, llhttp_type_t reads);
void http_conn_free(struct http_conn **conn);
#define auto_conn CLEANUP(http_conn_free) struct http_conn *

/* Returns false if the peer closes, or sends nothing until the deadline. */
bool http_await_message(struct http_conn *conn, int64_t deadline);

int http_read_head(struct http_conn *conn, int64_t deadline, struct error *err);

/* Returns the first value of that header, or NULL. */
const char *http_header(const struct http_conn *conn, const char *name);

/* Adds to conn->body. Returns 1 if it did, and 0 at the end of the message. */
int http_read_more(struct http_conn *conn, int64_t deadline, struct error *err);

/* A 413 if conn->body, or the length that the head announces, is over `max`. */
int http_check_body_size(const struct http_conn *conn, size_t max, struct error *err);

/* Reads all of it into conn->body, within that check. */
int http_read_body(struct http_conn *conn, size_t max, int64_t deadline, struct error *err);

int http_flush(struct http_conn *conn, int64_t deadline);

/* As read and write on a non-blocking socket. After EAGAIN, `ret_events` is what to wait for. */
ssize_t http_receive(struct http_conn *conn, void *into, size_t len, short *ret_events);
ssize_t http_transmit(struct http_conn *conn, const void *data, size_t len, short *ret_events);
