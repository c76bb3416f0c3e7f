#include "keeper/seal.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "disk/workspace.h"
#include "keeper/disks.h"

/* For the guest to write out its page cache, while its programs go on. */
#define FLUSH_MS 120000
/* For what they wrote meanwhile. They wait for this long at most. */
#define FREEZE_MS 30000
#define RELEASE_MS 5000
/* Each one stays open in the VMM, and is a step in every read. */
#define SEALS_MAX 256
/* A thaw writes the superblock, which adds a cluster and its table to a new top. */
#define THAW_BYTES (128 * KIB)

/* The size of each slot's top when its last seal made it, or 0. */
static off_t empty_sizes[AGENT_SLOTS];

static off_t size_of(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_size : 0;
}

/* After a flush. Any change goes to the journal or to a file's blocks, which lie further on. */
static bool is_unchanged(const struct keeper *keeper, unsigned slot)
{
    off_t size = size_of(keeper->tops[slot].fd);
    return empty_sizes[slot] > 0 && size > 0 && size <= empty_sizes[slot] + THAW_BYTES;
}

static int ask_guest(struct keeper *keeper, enum agent_message request, unsigned slot,
                     int64_t patience_ms, struct error *err)
{
    HOLD(&keeper->lock);
    if (keeper_check_running(keeper, err) < 0)
        return -1;
    keeper_send_number(keeper, request, 0, slot);
    keeper->answers_owed++;
    for (int64_t deadline = deadline_in(patience_ms); keeper->answers_owed > 0;)
        if (!cond_wait_until(&keeper->changed, &keeper->lock, deadline))
            return fail(err, 400, "sandbox_unresponsive",
                        "the guest did not flush its disk in time");
    *err = keeper->last_answer;
    if (err->status == 0)
        return 0;
    disks_explain_failure(err);
    return -1;
}

static int flush(struct keeper *keeper, unsigned slot, struct error *err)
{
    const struct steward *steward = keeper->machine->spec.engine->steward;
    if (ask_guest(keeper, AGENT_FLUSH, slot, FLUSH_MS, err) < 0)
        return -1;
    if (steward)
        steward->flush(keeper->machine, slot);
    return 0;
}

static int freeze(struct keeper *keeper, unsigned slot, struct error *err)
{
    const struct steward *steward = keeper->machine->spec.engine->steward;
    if (ask_guest(keeper, AGENT_FREEZE, slot, FREEZE_MS, err) < 0)
        return -1;
    if (!steward || steward->freeze(keeper->machine, slot, deadline_in(FREEZE_MS), err) == 0)
        return 0;
    disks_explain_failure(err);
    return -1;
}

/* A freeze that comes late is undone by this too, which waits behind it. */
static void thaw(struct keeper *keeper, unsigned slot, int64_t patience_ms)
{
    const struct steward *steward = keeper->machine->spec.engine->steward;
    if (steward)
        steward->thaw(keeper->machine);
    ask_guest(keeper, AGENT_THAW, slot, patience_ms, &(struct error){0});
}

/* Returns the new top. The VMM goes on writing the old file, which is all the chain needs. */
static int shift_files(const struct top *top, const char *sealed, struct error *err)
{
    const char *draft = PATH("%s.draft", top->path);
    unlink(draft);
    auto_fd fd = layer_create(draft, NULL, top->bytes, err);
    bool linked = fd >= 0 && link(top->path, sealed) == 0;
    if (linked && file_sync_parent(sealed) == 0 && rename(draft, top->path) == 0)
        return fd_take(&fd);
    if (fd >= 0)
        error_set(err, 500, "internal", "set the layer aside as %s: %m", sealed);
    if (linked)
        unlink(sealed);
    unlink(draft);
    return -1;
}

static int end_session(struct keeper *keeper, struct error *err)
{
    HOLD(&keeper->lock);
    keeper_fail_session(keeper, err->message);
    return -1;
}

/* With the disk frozen. If this fails, it is not known which layer the VMM writes. */
static int switch_top(struct keeper *keeper, unsigned slot, int *new_fd, int reader,
                      struct error *err)
{
    struct machine *machine = keeper->machine;
    empty_sizes[slot] = size_of(*new_fd);
    int result = machine->spec.engine->cover(machine, slot, *new_fd, reader, err);
    HOLD(&keeper->lock);
    fd_drop(&keeper->tops[slot].fd);
    keeper->tops[slot].fd = fd_take(new_fd);
    keeper->tops[slot].seals++;
    return result;
}

static int seal(struct keeper *keeper, unsigned slot, const char *sealed, int64_t *ret_paused_us,
                struct error *err)
{
    const struct top *top = &keeper->tops[slot];
    if (top->seals >= SEALS_MAX)
        return fail_input(err, "one session's disk can be captured %d times; stop and resume it",
                          SEALS_MAX);
    auto_fd reader = open(top->path, O_RDONLY | O_CLOEXEC);
    if (reader < 0)
        return fail_internal(err, "open %s: %m", top->path);
    auto_fd new_fd = shift_files(top, sealed, err);
    if (new_fd < 0)
        return -1;
    if (file_sync_parent(sealed) < 0) {
        error_set(err, 500, "internal", "sync the folder of %s: %m", sealed);
        return end_session(keeper, err);
    }

    int64_t began = clock_ns(CLOCK_MONOTONIC);
    bool frozen = freeze(keeper, slot, err) == 0;
    bool switched = frozen && switch_top(keeper, slot, &new_fd, reader, err) == 0;
    thaw(keeper, slot, frozen ? FREEZE_MS : 0);
    *ret_paused_us = (clock_ns(CLOCK_MONOTONIC) - began) / 1000;
    if (!frozen)
        return rename(sealed, top->path) < 0 ? end_session(keeper, err) : -1;
    if (!switched || layer_await_readers_only(sealed, RELEASE_MS, err) < 0)
        return end_session(keeper, err);
    return 0;
}

int seal_live(struct keeper *keeper, struct frame_reader *link, const json_t *request,
              struct error *err)
{
    /* Nothing else speaks to the VMM once the session runs. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    HOLD(&one_at_a_time);
    const char *layer = json_text_at(request, "layer"), *sealed = json_text_at(request, "as");
    /* Without "as" it only tells the daemon that none is under way. */
    if (!*sealed)
        return link_send(link, json_object(), err);
    /* A daemon that gave up on this request may have been told just that by now. */
    if (poll(&(struct pollfd){link->fd, POLLRDHUP, 0}, 1, 0) != 0)
        return fail_internal(err, "the daemon no longer waits for the seal");
    unsigned slot = 0;
    while (slot < AGENT_SLOTS && !(*layer && text_equal(keeper->tops[slot].path, layer)))
        slot++;
    if (slot == AGENT_SLOTS)
        return fail_internal(err, "this session does not write %s", layer);
    int64_t paused_us = 0;
    if (flush(keeper, slot, err) < 0)
        return -1;
    bool needless = json_bool_at(request, "ifChanged") && is_unchanged(keeper, slot);
    if (!needless && seal(keeper, slot, sealed, &paused_us, err) < 0)
        return -1;
    return link_send(link, JSON("{sI}", "pausedUs", (json_int_t)paused_us), err);
}
