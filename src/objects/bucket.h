/* An S3 bucket. A store that is down or refuses is 503 object_store_unavailable, within seconds. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define OBJECT_STORE_UNAVAILABLE "object_store_unavailable"

struct bucket;

struct bucket_options {
    const char *url;              /* the object-store setting */
    const char *credentials_file; /* "" for the AWS_ variables */
    const char *extra_ca;
    const char *folder; /* below the URL's prefix, for all keys */
};

/* Only checks the options, and that there are keys. Any number of threads may use it. */
struct bucket *bucket_open(const struct bucket_options *options, struct error *err);
void bucket_close(struct bucket **bucket);
#define auto_bucket CLEANUP(bucket_close) struct bucket *

/* Whether it answers, and takes our keys. */
int bucket_check(struct bucket *bucket, struct error *err);

/* Also ends the unfinished uploads of that key. A missing one is no failure. */
int bucket_delete(struct bucket *bucket, const char *key, struct error *err);

/*
 * Calls `visit` for each object, and with 0 bytes for each unfinished upload, until it fails. It
 * may delete the key. Keys have only letters, digits and "._-/"; other objects are passed over.
 */
typedef int bucket_visitor(void *context, const char *key, int64_t bytes, struct error *err);
int bucket_list(struct bucket *bucket, bucket_visitor *visit, void *context, struct error *err);
