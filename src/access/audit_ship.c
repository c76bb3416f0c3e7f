#include "access/audit_ship.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "access/audit.h"
#include "base/text.h"
#include "cluster/notes.h"

#define BATCH_BYTES (256 * KIB) /* far more than any one line */
#define WITNESS_BYTES (4 * KIB)
#define MARK_KIND "audit-mark"

/*
 * A line's id comes from its node, offset and content, so shipping it again changes nothing. The
 * mark only saves work. It is an offset, and a digest of the bytes before it, which tells whether
 * the file has been rotated or cut since.
 */
static struct {
    pthread_mutex_t lock;
    int fd;              /* stays open, so that a file which is rotated away is still finished */
    struct stat shipped; /* the file, when nothing of it was left to ship */
} log_file = {PTHREAD_MUTEX_INITIALIZER, -1};

/* Reads less at the file's end. */
static int read_at(int64_t offset, size_t len, struct buf *into, struct error *err)
{
    ssize_t got = pread(log_file.fd, buf_reserve(into, len), len, offset);
    if (got < 0)
        return fail_internal(err, "read the audit log: %m");
    buf_grew(into, (size_t)got);
    return 0;
}

static int describe_mark(int64_t offset, struct buf *out, struct error *err)
{
    auto_buf witness = {0};
    int64_t len = MIN(offset, WITNESS_BYTES);
    if (read_at(offset - len, (size_t)len, &witness, err) < 0)
        return -1;
    buf_printf(out, "%" PRId64 " %s", offset, digest_of(buf_bytes(&witness)).hex);
    return 0;
}

/* Returns the offset to go on from. */
static int64_t read_mark(struct db *db, const char *id, struct error *err)
{
    auto_note mark = {0};
    int found = note_get(db, MARK_KIND, id, &mark, err);
    if (found <= 0)
        return found;
    int64_t offset = MAX(0, strtoll(mark.body, NULL, 10));
    auto_buf now = {0};
    if (describe_mark(offset, &now, err) < 0)
        return -1;
    return text_equal(now.data, mark.body) ? offset : 0;
}

static int insert_line(const struct core *core, struct db *db, int64_t offset, struct bytes line,
                       struct error *err)
{
    /* One that a full disk cut short is no event. */
    auto_json *event = json_parse_object(line);
    if (!event)
        return 0;
    auto_buf id = {0};
    auto_buf text = {0};
    buf_printf(&id, "%s.%012" PRIx64 ".%.16s", core->node_id, offset, digest_of(line).hex);
    json_append(event, &text);
    return db_run(db,
                  "INSERT INTO audit (id, node_id, project_id, logged_at, line)"
                  " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING",
                  DB_ARGS(DB_TEXT(id.data), DB_TEXT(core->node_id),
                          DB_TEXT(json_text_at(event, "projectId")),
                          DB_INT(json_int_at(event, "time")), DB_TEXT(text.data)),
                  err);
}

/* Returns 1 if there may be more. Only this node writes these rows, so it needs no writer's turn.
 */
static int ship_batch(const struct core *core, struct error *err)
{
    const char *mark_id = PATH(MARK_KIND ".%s", core->node_id);
    auto_db db = store_aside(core->store);
    auto_buf batch = {0};
    int64_t offset = read_mark(db, mark_id, err);
    if (offset < 0 || read_at(offset, BATCH_BYTES, &batch, err) < 0 ||
        db_run(db, "BEGIN", DB_NO_ARGS, err) < 0)
        return -1;
    struct bytes rest = buf_bytes(&batch);
    for (struct bytes line; bytes_take_line(&rest, &line); offset += (int64_t)line.len)
        if (insert_line(core, db, offset, line, err) < 0)
            return -1;
    /* Nor is a whole batch without the end of a line, as a crash of the host can leave. */
    if (rest.len == BATCH_BYTES)
        offset += BATCH_BYTES;
    auto_buf mark = {0};
    if (describe_mark(offset, &mark, err) < 0 ||
        note_put(db, MARK_KIND, mark_id, mark.data, NOTE_LASTS, err) < 0 || db_commit(db, err) < 0)
        return -1;
    return batch.len == BATCH_BYTES;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_shipped(const struct stat *now)
{
    const struct stat *then = &log_file.shipped;
    return is_same_file(now, then) && now->st_size == then->st_size &&
           now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static int ship_open_file(const struct core *core, int64_t deadline, struct error *err)
{
    struct stat now;
    if (fstat(log_file.fd, &now) < 0)
        return fail_internal(err, "read the audit log: %m");
    int more = !is_shipped(&now);
    while (more > 0 && monotonic_ms() < deadline)
        more = ship_batch(core, err);
    if (more == 0)
        log_file.shipped = now;
    return more;
}

static bool is_rotated(const char *path)
{
    struct stat named, held;
    return stat(path, &named) == 0 && fstat(log_file.fd, &held) == 0 &&
           !is_same_file(&named, &held);
}

int audit_ship(const struct core *core, int64_t deadline, struct error *err)
{
    const char *path = HOME_AUDIT_LOG(&core->host.home);
    HOLD(&log_file.lock);
    if (log_file.fd >= 0 && is_rotated(path)) {
        audit_await_writer();
        int more = ship_open_file(core, deadline, err);
        if (more != 0)
            return more;
        close(log_file.fd);
        log_file.fd = -1;
    }
    if (log_file.fd < 0 && (log_file.fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return errno == ENOENT ? 0 : fail_internal(err, "open the audit log: %m");
    return ship_open_file(core, deadline, err);
}
