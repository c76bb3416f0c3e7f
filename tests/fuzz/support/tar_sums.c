#include "tar_sums.h"

#include <stdio.h>

#include "wire/tar.h"

#define SUM_AT 148
#define SUM_LEN 8
#define MAGIC_AT 257

void tar_mend_sums(struct bytes in, struct buf *out)
{
    buf_add(out, in.at, in.len);
    for (size_t at = 0; at + TAR_BLOCK <= out->len; at += TAR_BLOCK) {
        char *header = out->data + at;
        if (memcmp(header + MAGIC_AT, "ustar", strlen("ustar")) != 0)
            continue;
        unsigned sum = 0;
        memset(header + SUM_AT, ' ', SUM_LEN);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (uint8_t)header[i];
        snprintf(header + SUM_AT, SUM_LEN, "%06o", sum);
    }
}
