/* AWS Signature Version 4, for S3. */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "objects/credentials.h"

struct signed_request {
    const char *method, *host;
    const char *path;  /* encoded */
    const char *query; /* from query_add; may be "" */
    const char *range; /* that header's value, or NULL */
    struct bytes body;
    const char *region;
    time_t time;
};

/* Adds a parameter in the form that is signed. They must be added in the order of their names. */
void query_add(struct buf *query, const char *name, const char *value);

/* Adds the lines of all signed headers but Host, and of Authorization. */
void signature_add_headers(const struct signed_request *request,
                           const struct s3_credentials *credentials, struct buf *out);
