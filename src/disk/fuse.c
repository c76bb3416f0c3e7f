#include "disk/fuse.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define TRANSFER_MAX (256 * KIB)
#define REQUESTS_AHEAD 64
#define CACHED_SECONDS INT32_MAX

/* Only the host's kernel writes these, so their lengths are as their types say. */
struct request {
    struct fuse_in_header header;
    union {
        struct fuse_init_in init;
        struct fuse_read_in read;
        struct fuse_fallocate_in fallocate;
        struct {
            struct fuse_write_in write;
            uint8_t data[TRANSFER_MAX + SPARSE_PAGE];
        };
    };
};

/* With a negative `result`, it is errno that is sent. */
static void reply(int device_fd, const struct request *request, int result, struct bytes body)
{
    size_t len = result < 0 ? 0 : body.len;
    struct fuse_out_header header = {(uint32_t)(sizeof header + len), result < 0 ? -errno : 0,
                                     request->header.unique};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body.at, len}};
    /* This fails only if nobody waits for it any more. */
    (void)!writev(device_fd, parts, ARRAY_LEN(parts));
}

#define REPLY_WITH(type, result, ...)                                                              \
    reply(device_fd, request, result, bytes_of(&(struct type){__VA_ARGS__}, sizeof(struct type)))

static int clear(struct volume *volume, const struct fuse_fallocate_in *order)
{
    errno = EOPNOTSUPP;
    if (!(order->mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)))
        return -1;
    return volume_clear(
        volume, (struct extent){(off_t)order->offset, (off_t)(order->offset + order->length)});
}

static void answer(int device_fd, struct request *request, struct volume *volume)
{
    const struct bytes nothing = {0};
    uint64_t size = (uint64_t)volume->stack.size;
    switch (request->header.opcode) {
    case FUSE_INIT:
        REPLY_WITH(fuse_init_out, 0, FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION,
                   .flags = FUSE_BIG_WRITES | FUSE_ASYNC_DIO | FUSE_MAX_PAGES,
                   .max_background = REQUESTS_AHEAD, .congestion_threshold = REQUESTS_AHEAD,
                   .max_write = TRANSFER_MAX, .max_pages = TRANSFER_MAX / SPARSE_PAGE);
        break;
    case FUSE_GETATTR:
        REPLY_WITH(fuse_attr_out, 0, .attr_valid = CACHED_SECONDS,
                   .attr = {.ino = FUSE_ROOT_ID, .size = size, .mode = S_IFREG | 0600, .nlink = 1});
        break;
    case FUSE_STATFS:
        REPLY_WITH(fuse_statfs_out, 0, {.bsize = SPARSE_PAGE, .frsize = SPARSE_PAGE});
        break;
    case FUSE_OPEN:
        REPLY_WITH(fuse_open_out, 0, 0);
        break;
    case FUSE_READ: {
        uint64_t at = MIN(request->read.offset, size);
        size_t len = MIN(MIN(request->read.size, TRANSFER_MAX), size - at);
        reply(device_fd, request, volume_read(volume, request->data, len, (int64_t)at),
              bytes_of(request->data, len));
        break;
    }
    case FUSE_WRITE: {
        struct bytes data = bytes_of(request->data, request->write.size);
        REPLY_WITH(fuse_write_out, volume_write(volume, data, (int64_t)request->write.offset),
                   request->write.size);
        break;
    }
    case FUSE_FALLOCATE:
        reply(device_fd, request, clear(volume, &request->fallocate), nothing);
        break;
    case FUSE_FSYNC:
        reply(device_fd, request, volume_commit(volume), nothing);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        errno = ENOSYS;
        reply(device_fd, request, -1, nothing);
    }
}

int fuse_serve(int device_fd, struct volume *volume)
{
    static struct request request;
    if (read(device_fd, &request, sizeof request) < 0)
        return errno == EAGAIN || errno == EINTR || errno == ENOENT ? 0 : -1;
    answer(device_fd, &request, volume);
    return 0;
}
