/* The keys that requests to the object store are signed with. */
#pragma once

#include "base/error.h"

struct s3_credentials {
    char id[256];
    char secret[256];
    char token[8192]; /* "" unless they are temporary */
};

/*
 * From AWS's shared credentials file, in the section that AWS_PROFILE names, or else [default].
 * If `file` is "", from the AWS_ variables. No other source is ever asked.
 */
int s3_credentials_read(const char *file, struct s3_credentials *ret, struct error *err);
