#include "node/membership.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "capacity/admission.h"
#include "cluster/roster.h"
#include "sandbox/catch_up.h"
#include "sandbox/stranded.h"
#include "storage/layers.h"
#include "storage/replicas.h"

#define WATCH_MS 250

/* The same across a reboot, and different for a copy of the home. */
static struct digest describe_host(const struct core *core)
{
    auto_buf text = {0};
    struct stat status = {0};
    file_read("/etc/machine-id", KIB, &text);
    stat(core->host.home.state, &status);
    const char *port = strrchr(core->node_address, ':');
    buf_printf(&text, " %ju %.*s", (uintmax_t)status.st_ino, (int)(port - core->node_address),
               core->node_address);
    return digest_of(buf_bytes(&text));
}

static void describe(struct core *core, struct node *ret)
{
    const struct settings *settings = &core->host.settings;
    *ret = (struct node){.lease_ms = settings->node_lease_ms, .term = 1};
    TEXT_COPY(ret->id, core->node_id);
    TEXT_COPY(ret->name, settings->node_name);
    if (!*ret->name)
        gethostname(ret->name, sizeof ret->name - 1);
    TEXT_COPY(ret->region, settings->region);
    TEXT_COPY(ret->address, core->node_address);
    TEXT_COPY(ret->status, NODE_READY);
    TEXT_COPY(ret->version, SANDLOT_VERSION);
    TEXT_COPY(ret->host, describe_host(core).hex);
    ret->joined_at = ret->seen_at = epoch_ms();
    admission_describe(core, ret);
}

static bool is_elsewhere(const struct node *row, const struct node *self)
{
    return node_is_present(row) && !text_equal(row->host, self->host);
}

static int fail_as_copy(const struct node *row, struct error *err)
{
    return fail_internal(err,
                         "this home is a copy of that of the node %s, which runs at %s; give this "
                         "node a new home, with only the settings and secret.key",
                         row->name, row->address);
}

static int outwait_namesake(struct core *core, const struct node *self, struct error *err)
{
    struct node first, now;
    int found = roster_reread(core, self->id, &first, err);
    if (found <= 0 || !is_elsewhere(&first, self))
        return MIN(found, 0);
    log_line("this node last ran at %s, so it waits for that lease to end", first.address);
    for (int64_t until = deadline_in(2 * first.lease_ms); monotonic_ms() < until;) {
        sleep_ms(WATCH_MS);
        found = roster_reread(core, self->id, &now, err);
        if (found <= 0 || !node_is_present(&now))
            return MIN(found, 0);
        if (now.beat != first.beat)
            return fail_as_copy(&now, err);
    }
    return membership_expel(core, &first, err);
}

/* It is no refusal, since a host that was wiped comes back under its old name. */
static int warn_of_name(struct db *db, const struct node *self, struct error *err)
{
    int taken = db_run(db, "SELECT 1 FROM nodes WHERE name = $1 LIMIT 1",
                       DB_ARGS(DB_TEXT(self->name)), err);
    if (taken > 0)
        log_line("warning: another node is called %s too; set node-name, or use their ids",
                 self->name);
    return MIN(taken, 0);
}

int membership_join(struct core *core, struct node *ret, struct error *err)
{
    describe(core, ret);
    if (outwait_namesake(core, ret, err) < 0)
        return -1;
    struct node before;
    auto_db db = store_begin(core->store, err);
    int found = db ? db_get_by_key(db, &node_table, ret->id, &before, err) : -1;
    if (found < 0)
        return -1;
    if (found && is_elsewhere(&before, ret))
        return fail_as_copy(&before, err);
    if (!found && warn_of_name(db, ret, err) < 0)
        return -1;
    /* A node that was forgotten must not come by its old term again. */
    ret->term = found && node_is_present(&before) ? before.term
                                                  : MAX(epoch_ms(), found ? before.term + 1 : 0);
    if (found) {
        ret->beat = before.beat + 1;
        ret->joined_at = before.joined_at;
        /* Its keepers may still hold a longer lease than it now asks for. */
        if (node_is_present(&before))
            ret->lease_ms = MAX(ret->lease_ms, before.lease_ms);
    }
    /* Its last daemon may have died between storing a rule and sending it. */
    if ((found && node_is_present(&before) && catch_up_mark(db, "", err) < 0) ||
        (found ? db_update : db_insert)(db, &node_table, ret, err) < 0 ||
        db_run(db, "DELETE FROM holds WHERE node_id = $1", DB_ARGS(DB_TEXT(ret->id)), err) < 0)
        return -1;
    return db_commit(db, err);
}

#define IN_TERM "id = $1 AND term = $2 AND " NODE_IS_PRESENT

int membership_renew(struct db *db, const struct node *node, struct error *err)
{
    return db_run(
        db,
        "UPDATE nodes SET beat = beat + 1, seen_at = $3, lease_ms = $4, sandboxes = $5,"
        " promised_memory = $6, memory_room = $7, disk_room = $8 WHERE " IN_TERM " RETURNING 1",
        DB_ARGS(DB_TEXT(node->id), DB_INT(node->term), DB_INT(epoch_ms()), DB_INT(node->lease_ms),
                DB_INT(node->sandboxes), DB_INT(node->promised_memory), DB_INT(node->memory_room),
                DB_INT(node->disk_room)),
        err);
}

int membership_holds(struct db *db, const char *node_id, int64_t term, struct error *err)
{
    return db_run(db, "SELECT 1 FROM nodes WHERE " IN_TERM, DB_ARGS(DB_TEXT(node_id), DB_INT(term)),
                  err);
}

int membership_expel(struct core *core, const struct node *seen, struct error *err)
{
    static const char expel[] =
        "UPDATE nodes SET sandboxes = 0, promised_memory = 0, status = CASE status"
        " WHEN '" NODE_DRAINED "' THEN '" NODE_LEFT "' ELSE '" NODE_LOST "' END"
        " WHERE " IN_TERM " AND beat = $3 RETURNING 1";
    auto_db db = store_begin(core->store, err);
    int expelled =
        db ? db_run(db, expel, DB_ARGS(DB_TEXT(seen->id), DB_INT(seen->term), DB_INT(seen->beat)),
                    err)
           : -1;
    if (expelled <= 0)
        return expelled;
    int64_t sessions = stranded_record(db, seen, err);
    if (sessions < 0 || catch_up_mark(db, "", err) < 0 ||
        replicas_forget_node(db, seen->id, err) < 0 || db_commit(db, err) < 0)
        return -1;
    log_event("node lost", JSON("{ss ss sI}", "node", seen->id, "name", seen->name, "sessions",
                                (json_int_t)sessions));
    return 0;
}

int membership_leave(struct core *core, struct error *err)
{
    static const char leave[] =
        "UPDATE nodes SET status = '" NODE_LEFT "', sandboxes = 0,"
        " promised_memory = 0 WHERE id = $1 AND status = '" NODE_DRAINED "' RETURNING 1";
    auto_db db = store_begin(core->store, err);
    int left = db ? db_run(db, leave, DB_ARGS(DB_TEXT(core->node_id)), err) : -1;
    if (left <= 0)
        return left;
    /* It answered requests to the last, and may have stored a rule that it never sends. */
    return catch_up_mark(db, "", err) < 0 || db_commit(db, err) < 0 ? -1 : 1;
}

int membership_find(struct db *db, const char *id_or_name, struct node *ret, struct error *err)
{
    auto_rows rows = {0};
    if (db_list(db, &node_table, "WHERE id = $1 OR name = $1", DB_ARGS(DB_TEXT(id_or_name)), &rows,
                err) < 0)
        return -1;
    if (rows.count == 0)
        return fail_missing(err, "there is no node \"%.128s\"", id_or_name);
    if (rows.count > 1)
        return fail(err, 409, "conflict", "%zu nodes are called \"%s\"; name one by its id",
                    rows.count, id_or_name);
    *ret = *(const struct node *)db_rows_at(&rows, 0);
    return 0;
}

int membership_forget(struct core *core, const char *id_or_name, bool force, struct node *ret,
                      struct error *err)
{
    struct backlog unsafe;
    auto_db db = store_begin(core->store, err);
    if (!db || membership_find(db, id_or_name, ret, err) < 0 ||
        replicas_backlog(db, ret->id, &unsafe, err) < 0)
        return -1;
    if (node_is_present(ret))
        return fail(err, 409, "conflict",
                    "the node %s is %s; run `sandlot shutdown` on it, or wait until it is lost",
                    ret->name, ret->status);
    if (unsafe.files > 0 && !force)
        return fail(err, 409, "conflict",
                    "the node %s has the only copy of disks, layers or images, %" PRId64
                    " in all; bring it back, or give them up with --force",
                    ret->name, unsafe.files);
    auto_strings freed = {0};
    if (stranded_give_up_node(db, ret->id, &freed, err) < 0 ||
        replicas_forget_node(db, ret->id, err) < 0 ||
        db_run(db, "DELETE FROM nodes WHERE id = $1", DB_ARGS(DB_TEXT(ret->id)), err) < 0 ||
        db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    layers_discard(core, &freed);
    return 0;
}
