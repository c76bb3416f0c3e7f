/* Files with holes. Failures return -1 with errno. */
#pragma once

#include "base/bytes.h"

/* What file systems allocate by. */
#define SPARSE_PAGE (4 * KIB)

static inline bool bytes_are_zero(struct bytes data)
{
    return data.len == 0 || (data.at[0] == 0 && memcmp(data.at, data.at + 1, data.len - 1) == 0);
}

/* Into a part of the file that is a hole so far, where pages of zeros can be left out. */
int sparse_write(int fd, struct bytes data, off_t offset);

struct extent {
    off_t start, end;
};

/* A file that does not change, and what was last learnt of its holes. */
struct sparse_file {
    int fd;
    off_t hole_start;
    struct extent data; /* which follows that hole */
};

/* Finds the first part of `range` that is no hole. Returns 0 if there is none, else 1. */
int sparse_find(struct sparse_file *file, struct extent range, struct extent *ret);
