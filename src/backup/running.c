#include "backup/running.h"

#include "backup/format.h"
#include "base/text.h"
#include "capacity/usage.h"
#include "sandbox/live.h"
#include "sandbox/sessions.h"
#include "sandbox/settle.h"
#include "storage/layers_tool.h"
#include "storage/snapshots.h"

/* A guest can take minutes to refuse a seal, and must not hold up all the others. */
#define SEALERS 4
#define UNFINISHED "WHERE stopped_at = 0"
#define STOP_DETAIL "it was running when the backup that this server came from was taken"

struct round {
    struct core *core;
    struct db_rows sessions;
    pthread_mutex_t lock; /* guards all below */
    size_t next;
    json_t *warnings;
    struct error failure; /* of the backup as a whole, if its status is set */
};

static bool keeps_workspace(const struct sandbox *sandbox, const struct session *session)
{
    return sandbox->persistent || session->wants_snapshot;
}

/* `writer` is NULL for the workspace, here and below. */
static int warn(struct round *round, const struct session *session, const struct attachment *writer,
                const struct error *cause, struct error *err)
{
    auto_project project = {0};
    struct drive drive = {0};
    auto_db db = store_read(round->core->store);
    if (db_get_by_key(db, &project_table, session->project_id, &project, err) < 0 ||
        (writer && db_get_by_key(db, &drive_table, writer->drive_id, &drive, err) < 0))
        return -1;
    json_t *warning = warning_new(
        writer ? "drive" : "sandbox", writer ? drive.name : session->sandbox_name,
        PATH("it lacks what was written since its last snapshot or seal: %s", cause->message));
    json_put_text(warning, "project", project.name);
    HOLD(&round->lock);
    return json_array_append_new(round->warnings, warning);
}

/* A session that is ending keeps its disks by itself. */
static int seal_disk(struct core *core, const struct session *session,
                     const struct attachment *writer, struct error *err)
{
    int result = writer ? live_seal_drive(core, writer, err)
                        : live_seal_workspace(core, session->id, &(struct sealing){0}, err);
    return result == 0 ? 0 : session_await_if_ending(core, session->id, err);
}

static int seal_session(struct round *round, const struct session *session, struct error *err)
{
    struct core *core = round->core;
    auto_sandbox sandbox = {0};
    auto_rows writers = {0};
    auto_db db = store_read(core->store);
    if (db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err) < 0 ||
        db_list(db, &attachment_table, "WHERE session_id = $1 AND is_writer = 1",
                DB_ARGS(DB_TEXT(session->id)), &writers, err) < 0)
        return -1;
    db_release(&db);

    struct error cause;
    bool is_silent = false; /* each further try would take as long */
    for (size_t i = keeps_workspace(&sandbox, session) ? 0 : 1; i <= writers.count; i++) {
        const struct attachment *writer = i > 0 ? db_rows_at(&writers, i - 1) : NULL;
        if (!is_silent && seal_disk(core, session, writer, &cause) == 0)
            continue;
        is_silent = text_equal(cause.code, "sandbox_unresponsive");
        if (warn(round, session, writer, &cause, err) < 0)
            return -1;
    }
    return 0;
}

static const struct session *take_session(struct round *round)
{
    HOLD(&round->lock);
    bool is_over = round->failure.status || round->next == round->sessions.count;
    return is_over ? NULL : db_rows_at(&round->sessions, round->next++);
}

static void *seal_sessions(void *argument)
{
    struct round *round = argument;
    struct error err;
    for (const struct session *session; (session = take_session(round));) {
        if (disk_job_may_go_on(round->core, false, &err) < 0 ||
            seal_session(round, session, &err) < 0) {
            HOLD(&round->lock);
            round->failure = err;
        }
    }
    return NULL;
}

int running_seal(struct core *core, json_t *seen, json_t *warnings, struct error *err)
{
    auto_rows sessions = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &session_table, UNFINISHED, DB_NO_ARGS, &sessions, err) < 0)
        return -1;
    db_release(&db);
    for (size_t i = 0; i < sessions.count; i++)
        json_object_set_new(seen, ((struct session *)db_rows_at(&sessions, i))->id, json_true());

    struct round round = {core, sessions, PTHREAD_MUTEX_INITIALIZER, .warnings = warnings};
    pthread_t others[SEALERS - 1];
    size_t started = 0;
    while (started < ARRAY_LEN(others) && started + 1 < sessions.count &&
           thread_start(seal_sessions, &round, &others[started]) == 0)
        started++;
    seal_sessions(&round);
    while (started > 0)
        pthread_join(others[--started], NULL);
    *err = round.failure;
    return err->status ? -1 : 0;
}

/* Makes a snapshot of what has been sealed, unless the sandbox would resume from that anyway. */
static int keep_sealed(struct db *db, struct sandbox *sandbox, struct session *session,
                       struct error *err)
{
    static const char unsaved[] = "WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM snapshots"
                                  " WHERE id = $2 AND layer_id = $1 AND status = 'created')";
    struct layer layer;
    int found = db_get(db, &layer_table, unsaved,
                       DB_ARGS(DB_TEXT(session->base_layer_id), DB_TEXT(sandbox->snapshot_id)),
                       &layer, err);
    if (found <= 0)
        return found;
    /* A backup has every snapshot of the original, so this one evicts none. */
    int64_t keep_count = sandbox->keep_count;
    sandbox->keep_count = 0;
    struct snapshot_order order = {&layer, "live", EXPIRATION_UNSET, !session->is_rolled_back};
    auto_snapshot snapshot = {0};
    auto_strings freed = {0};
    int result = snapshot_record(db, sandbox, session, &order, &snapshot, &freed, err);
    sandbox->keep_count = keep_count;
    return result;
}

static int end_session(struct db *db, struct session *session, bool was_seen, int64_t now,
                       struct error *err)
{
    auto_sandbox sandbox = {0};
    if (db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err) < 0 ||
        (keeps_workspace(&sandbox, session) && keep_sealed(db, &sandbox, session, err) < 0))
        return -1;
    /* Created since the seals, it has nothing to resume from. A daemon removes such at its start.
     */
    if (!was_seen && session->is_first && !*sandbox.snapshot_id)
        sandbox.awaits_source = true;

    TEXT_COPY(session->status, "stopped");
    TEXT_COPY(session->stop_reason, "requested");
    row_set(&session->fault, STOP_DETAIL);
    *session->pending_layer_id = '\0';
    session->stopped_at = session->updated_at = MAX(now, session->started_at);
    if (!session->requested_stop_at)
        session->requested_stop_at = session->stopped_at;
    sandbox.total_ingress_bytes += session->ingress_bytes;
    sandbox.total_egress_bytes += session->egress_bytes;
    sandbox.total_cpu_ms += session->cpu_ms;
    sandbox.total_duration_ms += session->stopped_at - session->started_at;
    sandbox_mirror_session(&sandbox, session);
    auto_strings freed = {0};
    if (usage_record(db, &sandbox, session, err) < 0 ||
        db_update(db, &session_table, session, err) < 0 ||
        db_update(db, &sandbox_table, &sandbox, err) < 0)
        return -1;
    return layers_release(db, session->base_layer_id, &freed, err);
}

static int detach_drives(struct db *db, struct error *err)
{
    auto_rows attachments = {0};
    auto_strings freed = {0};
    if (db_list(db, &attachment_table, "", DB_NO_ARGS, &attachments, err) < 0 ||
        db_run(db, "DELETE FROM attachments", DB_NO_ARGS, err) < 0)
        return -1;
    for (size_t i = 0; i < attachments.count; i++) {
        const struct attachment *attachment = db_rows_at(&attachments, i);
        if (layers_release(db, attachment->base_layer_id, &freed, err) < 0)
            return -1;
    }
    return 0;
}

int running_end_in_copy(const struct core *core, struct store *copy, const json_t *seen,
                        int64_t now, struct error *err)
{
    auto_rows sessions = {0};
    auto_db db = store_begin(copy, err);
    if (!db || db_list(db, &session_table, UNFINISHED, DB_NO_ARGS, &sessions, err) < 0)
        return -1;
    usage_measure_running(core, &sessions);
    for (size_t i = 0; i < sessions.count; i++) {
        struct session *session = db_rows_at(&sessions, i);
        if (end_session(db, session, json_object_get(seen, session->id), now, err) < 0)
            return -1;
    }
    /* Webhook events tell of the original's sessions, and are the original's to deliver. */
    if (detach_drives(db, err) < 0 || db_run(db, "DELETE FROM deliveries", DB_NO_ARGS, err) < 0)
        return -1;
    return db_commit(db, err);
}
