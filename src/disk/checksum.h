/* A checksum of a file that does not depend on which of its zeros are holes. */
#pragma once

#include "base/crypto.h"

static inline bool bytes_are_zero(struct bytes data)
{
    return data.len == 0 || (data.at[0] == 0 && memcmp(data.at, data.at + 1, data.len - 1) == 0);
}

/* Fails with errno. */
int checksum_file(int fd, struct digest *ret);
