#include "storage/replica_transfers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "disk/hash.h"
#include "storage/layers_tool.h"
#include "storage/replica_cache.h"
#include "storage/replica_ledger.h"

#define NS_PER_S INT64_C(1000000000)
/* Each download of a large file has threads and buffers, so only a few run at once. */
#define LARGE_BYTES (16 * MIB)
#define LARGE_MAX 4

struct transfer {
    struct core *core;
    struct transfer *next;
    struct replica replica;
    int holders; /* its thread, and those who joined */
    bool is_over;
    int outcome;
    struct error error;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards transfers, and all below */
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct transfer *listed; /* under way, or over and being synced */
static int64_t promised_bytes;
static int large_downloads;

struct replica replica_of_layer(const struct layer *layer)
{
    struct replica replica = {.file_bytes = layer->file_bytes,
                              .size_bytes = layer->size_bytes,
                              .mtime_ns = layer->mtime_ns};
    TEXT_COPY(replica.name, layer->file);
    TEXT_COPY(replica.object, layer->object);
    TEXT_COPY(replica.checksum, layer->checksum);
    return replica;
}

struct replica replica_of_image(const struct image *image)
{
    struct replica replica = {
        .is_image = true, .file_bytes = image->size_bytes, .size_bytes = image->size_bytes};
    TEXT_COPY(replica.name, image->digest);
    TEXT_COPY(replica.object, image->object);
    TEXT_COPY(replica.checksum, image->digest);
    return replica;
}

/* With the lock held. */
static struct transfer *find(const char *name, bool is_over)
{
    struct transfer *it = listed;
    while (it && !(it->is_over == is_over && text_equal(it->replica.name, name)))
        it = it->next;
    return it;
}

static bool is_being_synced(const char *name)
{
    HOLD(&lock);
    const struct transfer *transfer = find(name, true);
    return transfer && transfer->outcome >= 0;
}

bool replica_looks_whole(const struct core *core, const struct replica *replica)
{
    /* In this order: the file gets its mtime before the transfer leaves the list. */
    bool is_vouched_for = replica->is_image || is_being_synced(replica->name);
    struct stat status;
    return stat(REPLICA_PATH(core, replica), &status) == 0 &&
           status.st_size == replica->file_bytes &&
           (is_vouched_for ||
            status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec == replica->mtime_ns);
}

static bool has_content(int fd, const struct replica *replica)
{
    struct digest found;
    int result = replica->is_image ? digest_of_file(PATH("/proc/self/fd/%d", fd), &found)
                                   : checksum_file(fd, &found);
    return result == 0 && text_equal(found.hex, replica->checksum);
}

bool replica_is_whole(const struct core *core, const struct replica *replica)
{
    auto_fd fd = open(REPLICA_PATH(core, replica), O_RDONLY | O_CLOEXEC);
    return fd >= 0 && has_content(fd, replica);
}

/* Returns the room that all downloads need, once this one may begin. */
static int64_t enter(int64_t bytes)
{
    HOLD(&lock);
    while (bytes > LARGE_BYTES && large_downloads == LARGE_MAX)
        pthread_cond_wait(&changed, &lock);
    large_downloads += bytes > LARGE_BYTES;
    return promised_bytes += bytes;
}

static void leave(int64_t bytes)
{
    HOLD(&lock);
    large_downloads -= bytes > LARGE_BYTES;
    promised_bytes -= bytes;
    pthread_cond_broadcast(&changed);
}

static int fill(struct core *core, const struct replica *replica, int64_t room, int fd,
                struct error *err)
{
    if (room > disk_room(core) && cache_make_room(core, room, err) < 0)
        return -1;
    if (room > disk_room(core))
        return fail(err, 429, "no_capacity",
                    "this node's disk has no room for %" PRId64 " MB beside disk-reserve",
                    howmany(room, MIB));
    return object_download(core, replica->object, fd, replica->file_bytes, err);
}

/* Returns a file that has no name. */
static int download(struct core *core, const struct replica *replica, struct error *err)
{
    const struct home *home = &core->host.home;
    const char *folder = replica->is_image ? HOME_IMAGES(home) : HOME_LAYERS(home);
    auto_fd fd = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0400);
    if (fd < 0)
        return fail_internal(err, "create a file in %s: %m", folder);
    int result = fill(core, replica, enter(replica->size_bytes), fd, err);
    leave(replica->size_bytes);
    return result < 0 ? -1 : fd_take(&fd);
}

int replica_check_object(struct core *core, const struct replica *replica, struct error *err)
{
    auto_fd fd = download(core, replica, err);
    return MIN(fd, 0);
}

static int make_whole(struct core *core, const struct replica *replica, int *ret_fd,
                      struct error *err)
{
    const char *path = REPLICA_PATH(core, replica);
    *ret_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (*ret_fd < 0 && errno != ENOENT)
        return fail_internal(err, "open %s: %m", path);
    if (*ret_fd >= 0 && has_content(*ret_fd, replica))
        return 0;
    if (*ret_fd >= 0) {
        log_line("%s is damaged, and is fetched again", path);
        fd_drop(ret_fd);
        unlink(path);
    }
    if ((*ret_fd = download(core, replica, err)) < 0)
        return -1;
    /* An image has no mtime to tell a torn copy by. A pull may have brought it meanwhile. */
    if ((replica->is_image && fsync(*ret_fd) < 0) ||
        (linkat(AT_FDCWD, PATH("/proc/self/fd/%d", *ret_fd), AT_FDCWD, path, AT_SYMLINK_FOLLOW) <
             0 &&
         errno != EEXIST))
        return fail_internal(err, "save %s: %m", path);
    return 1;
}

/* A start need not wait for this. Without the mtime, the next reader only hashes the file. */
static void vouch_for(const struct replica *layer, int fd)
{
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                               {layer->mtime_ns / NS_PER_S, layer->mtime_ns % NS_PER_S}};
    if (fsync(fd) == 0)
        futimens(fd, times);
}

static void announce(struct transfer *transfer, int outcome)
{
    HOLD(&lock);
    transfer->outcome = outcome;
    transfer->is_over = true;
    pthread_cond_broadcast(&changed);
}

/* With the lock held. */
static void release(struct transfer *transfer)
{
    if (--transfer->holders == 0)
        free(transfer);
}

static void *work(void *argument)
{
    struct transfer *transfer = argument;
    auto_fd fd = -1;
    int outcome = make_whole(transfer->core, &transfer->replica, &fd, &transfer->error);
    announce(transfer, outcome);
    if (outcome > 0)
        cache_request();
    if (outcome >= 0 && !transfer->replica.is_image)
        vouch_for(&transfer->replica, fd);
    HOLD(&lock);
    struct transfer **link = &listed;
    while (*link != transfer)
        link = &(*link)->next;
    *link = transfer->next;
    release(transfer);
    return NULL;
}

struct transfer *transfer_join(struct core *core, const struct replica *replica)
{
    HOLD(&lock);
    struct transfer *transfer = find(replica->name, false);
    if (transfer) {
        transfer->holders++;
        return transfer;
    }
    transfer = NEW(struct transfer);
    *transfer = (struct transfer){core, listed, *replica, .holders = 1};
    if (thread_start(work, transfer, NULL) < 0) {
        transfer->outcome = fail_internal(&transfer->error, "start a thread: %m");
        transfer->is_over = true;
        return transfer;
    }
    transfer->holders++;
    return listed = transfer;
}

int transfer_finish(struct transfer *transfer, struct error *err)
{
    HOLD(&lock);
    while (!transfer->is_over)
        pthread_cond_wait(&changed, &lock);
    int outcome = transfer->outcome;
    if (outcome < 0)
        *err = transfer->error;
    release(transfer);
    return outcome;
}
