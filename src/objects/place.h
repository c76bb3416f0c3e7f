/* Where a bucket is, and what its objects may be called. */
#pragma once

#include "http/request.h"

#define OBJECT_KEY_MAX 400

struct bucket_place {
    struct url origin;
    char path[URL_SIZE]; /* of the bucket itself; "" if the host names it */
    char prefix[600];    /* of each key; "" or with a slash at its end */
    char region[64];
};

/* `url` is s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]. `folder` may be "". */
int bucket_place_parse(const char *url, const char *folder, struct bucket_place *ret,
                       struct error *err);

/* Names of letters, digits and "._-" between slashes. Such a key is the same in a URL and in XML.
 */
bool object_key_is_valid(const char *key);
