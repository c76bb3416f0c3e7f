#include "disk/server.h"

#include <poll.h>
#include <signal.h>

#include "base/io.h"
#include "disk/fuse.h"

/* With the keeper gone, a disk that is silent for so long is not being unmounted. */
#define ORPHAN_PATIENCE_MS 10000

/* The keeper's socket follows the slots' devices. */
static struct pollfd watched[BLOCK_SLOTS + 1];
static struct volume volumes[BLOCK_SLOTS];
static struct buf layers;

static int release(uint32_t slot, struct error *err)
{
    int result = volume_commit(&volumes[slot]) < 0 ? fail_internal(err, "write a layer: %m") : 0;
    volume_close(&volumes[slot]);
    fd_drop(&watched[slot].fd);
    return result;
}

static int carry_out(const struct block_request *request, int passed, struct error *err)
{
    const int *fds = (const int *)(void *)layers.data;
    size_t count = layers.len / sizeof(int);
    uint32_t slot = request->slot;
    if (slot < BLOCK_SLOTS && request->operation == BLOCK_RELEASE)
        return release(slot, err);
    if (slot >= BLOCK_SLOTS || count == 0 || passed < 0 ||
        (watched[slot].fd >= 0) != (request->operation == BLOCK_COVER))
        return fail_internal(err, "the block server cannot take that request");
    if (request->operation == BLOCK_COVER)
        return volume_cover(&volumes[slot], passed, fds[0], err);
    watched[slot].fd = passed;
    if (volume_open(fds, count, request->is_writable, &volumes[slot], err) == 0)
        return 0;
    release(slot, &(struct error){0});
    return -1;
}

static void serve_keeper(int *fd)
{
    struct block_request request;
    int passed = -1;
    if (io_receive_fd(*fd, &request, sizeof request, &passed) != sizeof request) {
        fd_drop(fd);
    } else if (request.operation == BLOCK_LAYER) {
        buf_add(&layers, &passed, sizeof passed);
    } else {
        struct error answer = {0};
        carry_out(&request, passed, &answer);
        buf_clear(&layers);
        io_write_all(*fd, bytes_of(&answer, sizeof answer), NO_DEADLINE);
    }
}

static bool has_work(void)
{
    for (size_t i = 0; i < ARRAY_LEN(watched); i++)
        if (watched[i].fd >= 0)
            return true;
    return false;
}

int block_server_main(void)
{
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_LEN(watched); i++)
        watched[i] = (struct pollfd){i == BLOCK_SLOTS ? BLOCK_SERVER_FD : -1, POLLIN, 0};
    struct pollfd *keeper = &watched[BLOCK_SLOTS];
    struct error ignored;
    while (has_work() &&
           poll(watched, ARRAY_LEN(watched), keeper->fd < 0 ? ORPHAN_PATIENCE_MS : -1) != 0) {
        for (uint32_t slot = 0; slot < BLOCK_SLOTS; slot++)
            if (watched[slot].revents && fuse_serve(watched[slot].fd, &volumes[slot]) < 0)
                release(slot, &ignored);
        if (keeper->revents)
            serve_keeper(&keeper->fd);
    }
    for (uint32_t slot = 0; slot < BLOCK_SLOTS; slot++)
        release(slot, &ignored);
    return 0;
}
