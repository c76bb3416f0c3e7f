#include "oci/spool.h"

#include <fcntl.h>

#include "base/io.h"

int spool_add(struct spool *spool, struct bytes data, struct error *err)
{
    if (io_write_at(spool->fd, data, spool->end) < 0)
        return fail_internal(err, "write to a scratch file: %m");
    spool->end += (int64_t)data.len;
    return 0;
}

int spool_add_hole(struct spool *spool, int64_t size, struct error *err)
{
    if (size > 0 && ftruncate(spool->fd, spool->end + size) < 0)
        return fail_internal(err, "extend a scratch file: %m");
    spool->end += size;
    return 0;
}

int span_take(struct span *rest, int64_t max, struct buf *into, struct error *err)
{
    for (size_t left = (size_t)MIN(max, rest->size); left > 0;) {
        ssize_t n = pread(rest->fd, buf_reserve(into, left), left, rest->offset);
        if (n <= 0)
            return n < 0 ? fail_internal(err, "read: %m")
                         : fail_internal(err, "a file shrank while it was being read");
        buf_grew(into, (size_t)n);
        rest->offset += n;
        rest->size -= n;
        left -= (size_t)n;
    }
    return 0;
}

void span_release(struct span span)
{
    if (span.size >= SPOOL_CHUNK)
        fallocate(span.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, span.offset, span.size);
}
