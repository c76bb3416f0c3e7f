/* The store's answer to one request. Every byte out and in must keep a least pace. */
#pragma once

#include "http/conn.h"
#include "objects/bucket.h"

#define fail_store(err, ...) fail(err, 503, OBJECT_STORE_UNAVAILABLE, __VA_ARGS__)

struct s3_answer {
    struct http_conn *conn; /* with the head */
    int64_t left;           /* of the body, or -1 if the head does not say */
    int64_t patience_ms;
    int64_t working_until; /* until then, any byte counts as progress */
};

/* Sends the head that is in the connection's output, and `body`. Then reads the answer's head. */
int s3_exchange(struct s3_answer *answer, struct bytes body, struct error *err);

/* Appends the next `len` bytes of the body. */
int s3_read(struct s3_answer *answer, size_t len, struct buf *into, struct error *err);

/* Appends all of it, which is XML or nothing, and so is small. */
int s3_read_document(struct s3_answer *answer, struct buf *into, struct error *err);
