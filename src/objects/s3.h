/* Signed requests to a bucket, on connections that are kept, and tried again if that may help. */
#pragma once

#include <pthread.h>

#include "objects/answer.h"
#include "objects/place.h"

#define S3_IDLE_MAX 16
#define S3_TAG_SIZE 128
#define S3_TOKEN_SIZE 2048

/* How long the store may be silent. Somebody waits for a read, and nobody for the others. */
#define S3_READ_PATIENCE_MS 5000
#define S3_USUAL_PATIENCE_MS 20000

struct bucket {
    struct bucket_place place;
    char *credentials_file, *extra_ca;

    pthread_mutex_t mutex;
    struct idle_conn {
        struct http_conn *conn;
        int64_t expiry;
    } idle[S3_IDLE_MAX];
    size_t idle_count;
};

/* Each attempt calls it anew. If it fails with 503, there may be another. */
typedef int s3_receiver(void *context, struct s3_answer *answer, struct error *err);

struct s3_request {
    const char *method;
    const char *key;   /* below the prefix; NULL for the bucket itself */
    const char *query; /* from query_add, or NULL */
    const char *range; /* that header's value, or NULL */
    struct bytes body;
    int64_t patience_ms; /* 0 for the usual */
    int64_t working_ms;  /* how long the store may send only blanks while it works */

    /* A success goes to `receive`, or else must be an XML `document`, if either is given. */
    s3_receiver *receive;
    void *context;
    const char *document;
    struct buf *ret_document; /* may be NULL */
};

/* A missing object or upload is 404, and a range that it lacks is 416. All else is 503. */
int s3_call(struct bucket *bucket, const struct s3_request *request, struct error *err);

void s3_close_idle(struct bucket *bucket);
