#include "sandbox/mounts.h"

#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "capacity/admission.h"
#include "cluster/arrears.h"
#include "core/attachments.h"
#include "sandbox/drives.h"
#include "sandbox/fallback.h"
#include "sandbox/stranded.h"
#include "storage/chains.h"
#include "storage/compaction.h"
#include "storage/images.h"
#include "storage/layers.h"
#include "storage/mountable.h"
#include "wire/agent.h"

#define ATTACHMENT_PREFIX "att_"

struct mount_plan {
    struct core *core;
    size_t count;
    struct attachment attachments[AGENT_DRIVES_MAX];
    struct chain chains[AGENT_DRIVES_MAX];
    json_t *drives; /* for the claim */
};

/* Ends an attachment. `written` is the layer that it leaves on its drive, or NULL. */
static int detach(struct core *core, const struct attachment *attachment, struct layer *written,
                  struct error *err)
{
    /* A commit that seemed to fail may since have ended it, or given it its session. */
    static const char end[] = "DELETE FROM attachments WHERE id = $1 AND session_id = $2"
                              " AND stranded_of = '' RETURNING 1";
    auto_strings freed = {0};
    auto_db db = store_begin(core->store, err);
    int ended =
        db ? db_run(db, end, DB_ARGS(DB_TEXT(attachment->id), DB_TEXT(attachment->session_id)), err)
           : -1;
    if (ended <= 0)
        return ended;
    if ((written && drive_add_layer(db, attachment->drive_id, written, err) < 0) ||
        layers_release(db, attachment->base_layer_id, &freed, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    layers_discard(core, &freed);
    if (written)
        compaction_request(core, written->id);
    else
        unlink(HOME_LAYER(&core->host.home, attachment->id));
    return 0;
}

static int give_back_unused(struct core *core, const char *id, struct error *err)
{
    struct attachment attachment;
    auto_db db = store_read(core->store);
    int unused = db_get(db, &attachment_table, "WHERE id = $1 AND session_id = ''",
                        DB_ARGS(DB_TEXT(id)), &attachment, err);
    db_release(&db);
    if (unused <= 0)
        return unused;
    admission_drop_ballast_if_full(core);
    return detach(core, &attachment, NULL, err);
}

void mount_plan_free(struct mount_plan **pointer)
{
    auto_free struct mount_plan *plan = TAKE(*pointer);
    if (!plan)
        return;
    struct error err;
    for (size_t i = 0; i < plan->count; i++) {
        chain_close(&plan->chains[i]);
        const struct attachment *it = &plan->attachments[i];
        if (!*it->id || give_back_unused(plan->core, it->id, &err) == 0)
            continue;
        log_line("a drive stays attached to %s for now: %s", it->sandbox_name, err.message);
        arrears_add(give_back_unused, it->id);
    }
    json_decref(plan->drives);
}

/* What a lost node has of the drive is left out, and by a writer given up for good. */
static int leave_out_lost(struct db *db, struct drive *drive, bool is_writer, struct strings *freed,
                          struct error *err)
{
    struct drive before = *drive;
    int went_back = fallback_drive(db, drive, err);
    if (went_back < 0 || !is_writer)
        return MIN(went_back, 0);
    if (went_back && (db_update(db, &drive_table, drive, err) < 0 ||
                      layers_release(db, before.layer_id, freed, err) < 0))
        return -1;
    return stranded_give_up(db, drive->id, freed, err);
}

/* Reads `drive` again, since only now can its layer be held. */
static int attach(struct core *core, struct drive *drive, struct attachment *attachment,
                  struct error *err)
{
    struct drive before = *drive;
    auto_db db = store_begin(core->store, err);
    if (!db || drive_find(db, before.project_id, before.id, drive, err) < 0)
        return -1;
    struct attachment other;
    int refused = attachment->is_writer ? drive_find_writer(db, drive->id, &other, err)
                                        : drive_check_written(drive, err);
    if (refused > 0)
        return fail(err, 409, "drive_in_use",
                    "the drive \"%s\" is mounted read-write by the sandbox \"%s\"", drive->name,
                    other.sandbox_name);
    auto_strings freed = {0};
    if (refused < 0 ||
        (in_cluster(core) && leave_out_lost(db, drive, attachment->is_writer, &freed, err) < 0))
        return -1;
    id_generate(ATTACHMENT_PREFIX, attachment->id);
    TEXT_COPY(attachment->node_id, core->node_id);
    TEXT_COPY(attachment->drive_id, drive->id);
    TEXT_COPY(attachment->base_layer_id, drive->layer_id);
    if (db_insert(db, &attachment_table, attachment, err) < 0)
        return -1;
    if (db_commit(db, err) < 0) {
        /* It may take effect only after the plan has been freed. */
        arrears_add(give_back_unused, attachment->id);
        return -1;
    }
    db_release(&db);
    if (freed.count > 0)
        layers_discard(core, &freed);
    return 0;
}

/* Adds to `entry` what the keeper needs to put the disk together. */
static int describe_disk(struct core *core, const struct drive *drive,
                         const struct attachment *attachment, struct chain *chain, json_t *entry,
                         struct error *err)
{
    json_put_int(entry, "bytes", drive_disk_bytes(drive));
    if (attachment->is_writer)
        json_put_text(entry, "layer", HOME_LAYER(&core->host.home, attachment->id));
    if (!*drive->layer_id) {
        json_object_set_new(entry, "isNew", json_true());
        return json_object_set_new(entry, "blank", drive_blank(core, drive, err));
    }
    if (chain_open(core, drive->layer_id, chain, err) < 0)
        return fail_context(err, "open the drive \"%s\"", drive->name);
    return json_object_set(entry, "sealed", chain->paths);
}

static int reserve(struct mount_plan *plan, const struct sandbox *sandbox, const json_t *mount,
                   json_t *entry, struct error *err)
{
    struct core *core = plan->core;
    /* Counted at once, since a commit that fails may have been stored all the same. */
    size_t index = plan->count++;
    struct attachment *attachment = &plan->attachments[index];
    attachment->is_writer = text_equal(json_text_at(mount, "mode"), MOUNT_READ_WRITE);
    TEXT_COPY(attachment->sandbox_name, sandbox->name);
    struct drive drive;
    if (drive_get(core, sandbox->project_id, json_text_at(mount, "drive"), &drive, err) < 0 ||
        mount_check_region(sandbox, &drive, err) < 0 || stranded_await(core, drive.id, err) < 0 ||
        (attachment->is_writer ? drive_await_leaving_writer : drive_capture)(core, &drive, err) <
            0 ||
        attach(core, &drive, attachment, err) < 0)
        return -1;
    enum isolation isolation;
    isolation_parse(sandbox->isolation, &isolation);
    if (describe_disk(core, &drive, attachment, &plan->chains[index], entry, err) < 0)
        return -1;
    return mountable_check_drive(isolation, &drive, &plan->chains[index], err);
}

struct mount_plan *mounts_reserve(struct core *core, const struct sandbox *sandbox, bool is_new,
                                  struct error *err)
{
    auto_mount_plan plan = NEW(struct mount_plan);
    plan->core = core;
    auto_json *mounts = row_json(sandbox->mounts);
    if (!mounts)
        return TAKE(plan);
    auto_json *image = image_read_config(core, sandbox->image_digest, err);
    if (!image)
        return NULL;
    plan->drives = json_array();
    const char *path;
    json_t *mount;
    json_object_foreach (mounts, path, mount) {
        json_t *entry = JSON("{ss}", "path", path);
        json_put_int(entry, "uid", json_int_at(image, "uid"));
        json_put_int(entry, "gid", json_int_at(image, "gid"));
        json_array_append_new(plan->drives, entry);
        if (reserve(plan, sandbox, mount, entry, err) == 0)
            continue;
        if (err->status == 404 && !is_new)
            error_set(err, 409, "drive_not_found",
                      "the drive \"%s\" is gone; create it again, or change the mounts of \"%s\"",
                      json_text_at(mount, "drive"), sandbox->name);
        return NULL;
    }
    return TAKE(plan);
}

void mounts_add_to_claim(const struct mount_plan *plan, json_t *claim)
{
    for (size_t i = 0; i < plan->count; i++)
        unlink(HOME_LAYER(&plan->core->host.home, plan->attachments[i].id));
    if (plan->drives)
        json_object_set(claim, "drives", plan->drives);
}

int mounts_commit(struct db *db, const struct mount_plan *plan, const char *session_id,
                  struct error *err)
{
    for (size_t i = 0; i < plan->count; i++)
        if (db_run(db, "UPDATE attachments SET session_id = $1 WHERE id = $2",
                   DB_ARGS(DB_TEXT(session_id), DB_TEXT(plan->attachments[i].id)), err) < 0)
            return -1;
    return 0;
}

static int keep_writes(struct core *core, const struct attachment *writer, bool flushed,
                       struct error *err)
{
    struct layer layer = {0};
    if (layer_finish(core, writer->session_id, writer->id, &layer, err) < 0) {
        if (err->status != 404)
            return -1;
        log_line("a drive of %s stays as it was: %s", writer->sandbox_name, err->message);
        return detach(core, writer, NULL, err);
    }
    layer_set_clean(core, &layer, flushed);
    return detach(core, writer, &layer, err);
}

int mounts_settle(struct core *core, const char *session_id, bool flushed, struct error *err)
{
    auto_rows rows = {0};
    if (attachments_list(core, session_id, &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++) {
        const struct attachment *it = db_rows_at(&rows, i);
        bool wrote = it->is_writer && *session_id;
        if ((wrote ? keep_writes(core, it, flushed, err) : detach(core, it, NULL, err)) < 0)
            return -1;
    }
    return 0;
}

int mounts_recover(struct core *core, struct error *err)
{
    return mounts_settle(core, "", false, err);
}
