#include "access/questions.h"

#include "access/access.h"
#include "base/text.h"
#include "cluster/notes.h"
#include "core/secrets.h"

/* A pending one's note expires when it is to be withdrawn. */
#define PENDING "approval"
#define SETTLED "settled-approval"
#define POLL_MS 200

static const char *id_of(const struct approval *approval)
{
    return json_text_at(approval->shown, "id");
}

/* If nobody looks at it from now on. */
static int64_t expiry_of(const struct approval *approval)
{
    int64_t absent_at = epoch_ms() + APPROVAL_ABSENCE_MS;
    return approval->status == APPROVAL_PENDING
               ? MIN(absent_at, json_int_at(approval->shown, "expiresAt"))
               : absent_at;
}

static int save(const struct core *core, struct db *db, const struct approval *approval,
                struct error *err)
{
    const struct project *project = &approval->project;
    auto_json *plain = JSON("{si sO sO ss ss ss ss ss}", "status", (int)approval->status, "shown",
                            approval->shown, "forLog", approval->for_log, "tokenId",
                            approval->asker.id, "token", approval->asker.name, "projectId",
                            project->id, "project", project->name, "teamId", project->team_id);
    auto_free char *sealed = NULL;
    secrets_seal(core, id_of(approval), plain, &sealed);
    return note_put(db, approval->status == APPROVAL_PENDING ? PENDING : SETTLED, id_of(approval),
                    sealed, expiry_of(approval), err);
}

static struct approval *unseal(const struct core *core, const struct note *note, struct error *err)
{
    auto_json *plain = secrets_open(core, note->id, note->body, err);
    if (!plain)
        return NULL;
    struct approval *approval = NEW(struct approval);
    approval->status = (enum approval_status)json_int_at(plain, "status");
    approval->shown = json_incref(json_object_get(plain, "shown"));
    approval->for_log = json_incref(json_object_get(plain, "forLog"));
    TEXT_COPY(approval->asker.id, json_text_at(plain, "tokenId"));
    TEXT_COPY(approval->asker.name, json_text_at(plain, "token"));
    TEXT_COPY(approval->project.id, json_text_at(plain, "projectId"));
    TEXT_COPY(approval->project.name, json_text_at(plain, "project"));
    TEXT_COPY(approval->project.team_id, json_text_at(plain, "teamId"));
    return approval;
}

static int list_overdue(struct db *db, struct db_rows *into, struct error *err)
{
    return db_list(db, &note_table, "WHERE kind = '" PENDING "' AND expires_at <= $1",
                   DB_ARGS(DB_INT(epoch_ms())), into, err);
}

static int withdraw_overdue(struct core *core, struct error *err)
{
    auto_rows overdue = {0};
    auto_db db = store_begin(core->store, err);
    if (!db || list_overdue(db, &overdue, err) < 0)
        return -1;
    for (size_t i = 0; i < overdue.count; i++) {
        auto_approval approval = unseal(core, db_rows_at(&overdue, i), err);
        if (!approval)
            return -1;
        approval_time_out(core, approval);
        if (save(core, db, approval, err) < 0)
            return -1;
    }
    return db_commit(db, err);
}

int questions_chore(struct core *core, struct error *err)
{
    auto_rows overdue = {0};
    auto_db db = store_aside(core->store);
    if (notes_remove_expired(db, SETTLED, err) < 0 || list_overdue(db, &overdue, err) < 0)
        return -1;
    db_release(&db);
    return overdue.count > 0 ? withdraw_overdue(core, err) : 0;
}

/* Makes a list of them, the oldest first. */
static int load_pending(const struct core *core, struct db *db, struct approval **list,
                        struct error *err)
{
    auto_rows notes = {0};
    if (db_list(db, &note_table, "WHERE kind = '" PENDING "' AND expires_at > $1 ORDER BY id",
                DB_ARGS(DB_INT(epoch_ms())), &notes, err) < 0)
        return -1;
    for (size_t i = 0; i < notes.count; i++) {
        struct approval *approval = unseal(core, db_rows_at(&notes, i), err), **link = list;
        if (!approval)
            return -1;
        int64_t created_at = json_int_at(approval->shown, "createdAt");
        while (*link && json_int_at((*link)->shown, "createdAt") <= created_at)
            link = &(*link)->next;
        approval->next = *link;
        *link = approval;
    }
    return 0;
}

int questions_add(struct core *core, const struct approval *approval, struct error *err)
{
    auto_approval pending = NULL;
    auto_db db = store_begin(core->store, err);
    if (!db || load_pending(core, db, &pending, err) < 0 ||
        approval_admit(core, pending, approval, err) < 0 || save(core, db, approval, err) < 0)
        return -1;
    return db_commit(db, err);
}

json_t *questions_list(struct core *core, const struct token *token, struct error *err)
{
    auto_approval pending = NULL;
    auto_db db = store_read(core->store);
    return load_pending(core, db, &pending, err) < 0 ? NULL : approval_show_pending(pending, token);
}

/* `*ret_is_overdue` says that it is pending only until someone withdraws it. */
static struct approval *find(const struct core *core, struct db *db, const struct token *token,
                             const char *id, bool *ret_is_overdue, struct error *err)
{
    auto_note note = {0};
    int64_t now = epoch_ms();
    int found = 0;
    if (id_is_valid(APPROVAL_ID_PREFIX, id))
        found =
            db_get(db, &note_table, "WHERE id = $1 AND (kind = '" PENDING "' OR expires_at > $2)",
                   DB_ARGS(DB_TEXT(id), DB_INT(now)), &note, err);
    auto_approval approval = found > 0 ? unseal(core, &note, err) : NULL;
    if (found != 0 && !approval)
        return NULL;
    if (!approval || !token_reaches(token, &approval->project))
        return approval_missing(id, err);
    *ret_is_overdue = note.expires_at <= now;
    return TAKE(approval);
}

static int keep_alive(const struct core *core, const struct approval *approval, struct error *err)
{
    auto_db db = store_aside(core->store);
    return db_run(db, "UPDATE notes SET expires_at = $2 WHERE id = $1 AND kind = '" PENDING "'",
                  DB_ARGS(DB_TEXT(id_of(approval)), DB_INT(expiry_of(approval))), err);
}

json_t *questions_get(struct core *core, const struct token *token, const char *id,
                      int64_t deadline, struct error *err)
{
    for (bool is_first = true;; is_first = false) {
        bool is_overdue = false;
        auto_db db = store_read(core->store);
        auto_approval approval = find(core, db, token, id, &is_overdue, err);
        db_release(&db);
        if (!approval || (is_overdue && withdraw_overdue(core, err) < 0))
            return NULL;
        if (is_overdue)
            continue;
        bool is_pending = approval->status == APPROVAL_PENDING;
        if (is_first && is_pending && text_equal(approval->asker.id, token->id) &&
            keep_alive(core, approval, err) < 0)
            return NULL;
        if (!is_pending || monotonic_ms() >= deadline)
            return approval_show(approval, token);
        sleep_ms(MIN(POLL_MS, deadline_timeout(deadline)));
    }
}

json_t *questions_settle(struct core *core, const struct token *token, const char *id,
                         enum approval_status status, const char *via, struct error *err)
{
    bool is_overdue = false;
    auto_db db = store_begin(core->store, err);
    auto_approval approval = db ? find(core, db, token, id, &is_overdue, err) : NULL;
    if (!approval)
        return NULL;
    /* The next to look at it records that. */
    if (is_overdue)
        approval->status = APPROVAL_WITHDRAWN;
    if (approval_answer(core, approval, token, status, via, err) < 0 ||
        save(core, db, approval, err) < 0 || db_commit(db, err) < 0)
        return NULL;
    return approval_show(approval, token);
}
