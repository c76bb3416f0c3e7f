#include "storage/replica_logs.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "core/findings.h"
#include "storage/layers_tool.h"
#include "storage/replica_ledger.h"
#include "wire/tar.h"

#define FETCHED(core) PATH("%s/fetched", (core)->host.home.state)
#define FETCHED_STAYS_MS 600000
#define UPLOADERS 4
#define PIECE (256 * KIB)

static int create_tar(const struct core *core, struct error *err)
{
    int fd = open(core->host.home.state, O_RDWR | O_TMPFILE | O_CLOEXEC, 0600);
    return fd < 0 ? fail_internal(err, "create a file in the home: %m") : fd;
}

static int write_tar(void *fd, struct bytes data, struct error *err)
{
    if (io_write_all(*(int *)fd, data, NO_DEADLINE) < 0)
        return fail_internal(err, "pack the logs: %m");
    return 0;
}

/* A folder or a file that has been removed has nothing to carry. */
static int pack(const char *folder, int fd, struct error *err)
{
    struct tar_writer writer = {write_tar, &fd};
    auto_strings names = {0};
    if (dir_list(folder, &names) < 0 && errno != ENOENT)
        return fail_internal(err, "list %s: %m", folder);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (tar_write_path(&writer, AT_FDCWD, PATH("%s/%s", folder, name), name, err) < 0 &&
            err->status != 404)
            return -1;
    }
    auto_buf end = {0};
    tar_add_end(&end);
    return write_tar(&fd, buf_bytes(&end), err);
}

static int upload_logs(struct core *core, const char *session_id, struct error *err)
{
    static const char name[] = "UPDATE sessions SET object = $2"
                               " WHERE id = $1 AND object = '' AND logs_gone = 0 RETURNING 1";
    auto_fd fd = create_tar(core, err);
    auto_upload upload = {0};
    if (fd < 0 || pack(HOME_SESSION(&core->host.home, session_id), fd, err) < 0 ||
        upload_file(core, PATH("/proc/self/fd/%d", fd), &upload, err) < 0)
        return -1;
    auto_db db = store_begin(core->store, err);
    int named =
        db ? db_run(db, name, DB_ARGS(DB_TEXT(session_id), DB_TEXT(upload.row.id)), err) : -1;
    return named <= 0 ? named : upload_commit(db, &upload, err);
}

struct batch {
    struct core *core;
    const struct db_rows *sessions;
    atomic_size_t next;
    atomic_bool has_failed;
    struct error *err; /* of the first to fail */
};

static void *upload_share(void *argument)
{
    struct batch *batch = argument;
    for (size_t i; !batch->has_failed && (i = batch->next++) < batch->sessions->count;) {
        const struct finding *session = db_rows_at(batch->sessions, i);
        struct error err;
        if (upload_logs(batch->core, session->name, &err) < 0 &&
            !atomic_exchange(&batch->has_failed, true))
            *batch->err = err;
    }
    return NULL;
}

int logs_upload_all(struct core *core, struct error *err)
{
    static const char due[] = "SELECT '', id, '', 0 FROM sessions WHERE node_id = $1"
                              " AND stopped_at > 0 AND object = '' AND logs_gone = 0";
    auto_rows sessions = {0};
    if (findings_list(core, due, DB_ARGS(DB_TEXT(core->node_id)), &sessions, err) < 0)
        return -1;
    struct batch batch = {core, &sessions, .err = err};
    pthread_t others[UPLOADERS - 1];
    size_t started = 0;
    while (started < ARRAY_LEN(others) && thread_start(upload_share, &batch, &others[started]) == 0)
        started++;
    upload_share(&batch);
    while (started > 0)
        pthread_join(others[--started], NULL);
    return batch.has_failed ? fail_context(err, "upload the sessions' logs") : 0;
}

static ssize_t read_tar(void *fd, void *into, size_t len, struct error *err)
{
    ssize_t n = read(*(int *)fd, into, len);
    return n < 0 ? fail_internal(err, "read the logs: %m") : n;
}

static int unpack_file(struct tar_reader *reader, const char *path, struct error *err)
{
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_internal(err, "create %s: %m", path);
    auto_free char *piece = must(malloc(PIECE));
    ssize_t n;
    while ((n = tar_read(reader, piece, PIECE, err)) > 0)
        if (io_write_all(fd, bytes_of(piece, (size_t)n), NO_DEADLINE) < 0)
            return fail_internal(err, "write %s: %m", path);
    return (int)n;
}

/* A session's folder holds only files. */
static int unpack(int fd, const char *folder, struct error *err)
{
    struct tar_reader reader = {read_tar, &fd};
    struct tar_entry entry;
    if (lseek(fd, 0, SEEK_SET) < 0 || dir_create(folder, 0700) < 0)
        return fail_internal(err, "create %s: %m", folder);
    int more;
    while ((more = tar_next(&reader, &entry, err)) > 0)
        if (entry.type == TAR_FILE && !strchr(entry.name, '/') &&
            unpack_file(&reader, PATH("%s/%s", folder, entry.name), err) < 0)
            return -1;
    return more;
}

int logs_fetch(struct core *core, const struct session *session, struct error *err)
{
    const char *link = HOME_SESSION(&core->host.home, session->id);
    if (utimensat(AT_FDCWD, link, NULL, 0) == 0)
        return 0;
    /* Racing callers each unpack their own, and the first link wins. */
    char suffix[ID_SIZE];
    id_generate(".", suffix);
    const char *name = PATH("%s%s", session->id, suffix);
    const char *folder = PATH("%s/%s", FETCHED(core), name);
    auto_fd fd = create_tar(core, err);
    if (fd < 0 || object_download(core, session->object, fd, disk_room(core) / 2, err) < 0 ||
        unpack(fd, folder, err) < 0) {
        dir_remove(folder);
        return fail_context(err, "fetch the logs of %s", session->id);
    }
    if (symlink(PATH("../fetched/%s", name), link) == 0)
        return 0;
    int result = errno == EEXIST ? 0 : fail_internal(err, "create %s: %m", link);
    dir_remove(folder);
    return result;
}

void logs_expire_fetched(const struct core *core)
{
    /* They were never synced, so none of an earlier daemon's stays. */
    auto_strings names = {0};
    dir_list(FETCHED(core), &names);
    for (size_t i = 0; i < names.count; i++) {
        char *name = names.items[i];
        const char *folder = PATH("%s/%s", FETCHED(core), name);
        struct stat status;
        if (stat(folder, &status) < 0 ||
            status.st_mtime >= MAX(epoch_ms() - FETCHED_STAYS_MS, core->opened_at) / 1000)
            continue;
        name[strcspn(name, ".")] = '\0';
        unlink(HOME_SESSION(&core->host.home, name));
        dir_remove(folder);
    }
}
