#include "disk/sparse.h"

#include "base/io.h"

int sparse_write(int fd, struct bytes data, off_t offset)
{
    size_t unwritten = 0;
    for (size_t at = 0; at < data.len; at += SPARSE_PAGE) {
        size_t end = MIN(at + SPARSE_PAGE, data.len);
        if (!bytes_are_zero(bytes_of(data.at + at, end - at)))
            continue;
        if (at > unwritten && io_write_at(fd, bytes_of(data.at + unwritten, at - unwritten),
                                          offset + (off_t)unwritten) < 0)
            return -1;
        unwritten = end;
    }
    return io_write_at(fd, bytes_of(data.at + unwritten, data.len - unwritten),
                       offset + (off_t)unwritten);
}

int sparse_find(struct sparse_file *file, struct extent range, struct extent *ret)
{
    if (range.start >= range.end)
        return 0;
    if (range.start < file->hole_start || range.start >= file->data.end) {
        off_t start = lseek(file->fd, range.start, SEEK_DATA);
        off_t end = start < 0 ? -1 : lseek(file->fd, start, SEEK_HOLE);
        if (end < 0)
            return errno == ENXIO ? 0 : -1;
        file->hole_start = range.start;
        file->data = (struct extent){start, end};
    }
    *ret = (struct extent){MAX(range.start, file->data.start), MIN(range.end, file->data.end)};
    return ret->start < ret->end;
}
