#include "storage/compaction_merge.h"

#include <inttypes.h>

#include "base/text.h"
#include "storage/chains.h"
#include "storage/compaction_plan.h"
#include "storage/layers_check.h"
#include "storage/layers_draft.h"
#include "storage/replica_fetch.h"
#include "storage/replica_ledger.h"

bool run_must_wait(const struct core *core, struct run run)
{
    for (size_t i = 0; i < run.count; i++)
        if (*run.layers[i].damage || (in_cluster(core) && !*run.layers[i].object))
            return true;
    return false;
}

int run_blame(struct core *core, struct run run, struct error *err)
{
    struct error refusal = *err;
    if (refusal.status != 400 || layers_check(core, run.layers, run.count, CHECK_ALL, err) < 0)
        return -1;
    return fail_internal(err, "read the layers up to %s: %s", run.layers[run.count - 1].file,
                         refusal.message);
}

static int check_room(struct core *core, struct run run, struct error *err)
{
    int64_t needed = run_bytes(run);
    if (needed > disk_room(core) && (needed = run_measure(core, run, err)) < 0)
        return run_blame(core, run, err);
    if (needed > disk_room(core))
        return fail(err, 507, "no_capacity", "a merge needs %" PRId64 " MB above disk-reserve",
                    howmany(needed, MIB));
    return 0;
}

/*
 * A layer shows the same disk whatever has been merged into it. So it is enough that the top has
 * its old file, and that the new parent, which another node may have folded away, is there.
 */
static int store_merge(struct layer_draft *draft, struct run run, const struct layer *merged,
                       struct upload *upload, struct error *err)
{
    static const char unchanged[] =
        "WHERE file = $1 AND ($2 = '' OR EXISTS (SELECT 1 FROM layers below WHERE below.id = $2))";
    struct layer old;
    const struct layer *top = &run.layers[run.count - 1];
    auto_strings freed = {0};
    auto_db db = store_begin(draft->core->store, err);
    int found = db ? db_get(db, &layer_table, unchanged,
                            DB_ARGS(DB_TEXT(top->file), DB_TEXT(merged->parent_id)), &old, err)
                   : -1;
    if (found <= 0)
        return found;
    if (db_update(db, &layer_table, merged, err) < 0 || object_doom(db, old.object, err) < 0 ||
        layers_release(db, top->parent_id, &freed, err) < 0)
        return -1;
    /* A commit that fails may yet be found in the log, so both files are left for the sweep. */
    draft->is_stored = true;
    if (upload_commit(db, upload, err) < 0)
        return -1;
    db_release(&db);
    strings_add(&freed, top->file);
    layers_discard(draft->core, &freed);
    return 0;
}

int merge_run(struct core *core, struct run run, struct error *err)
{
    auto_layer_draft draft = {0};
    /* The merge gets a checksum of its own, which must not come to vouch for damage. */
    if (disk_job_may_go_on(core, true, err) < 0 ||
        fetch_layers(core, run.layers, run.count, false, err) < 0 ||
        check_room(core, run, err) < 0 ||
        layers_check(core, run.layers, run.count, CHECK_CONTENT, err) < 0 ||
        layer_draft_begin(core, &draft, err) < 0)
        return -1;
    if (run_merge_into(core, run, draft.fd, err) < 0)
        return run_blame(core, run, err);
    struct layer merged = run.layers[run.count - 1];
    TEXT_COPY(merged.parent_id, run.layers[0].parent_id);
    if (layers_check_unchanged(core, run.layers, run.count, err) < 0 ||
        layer_draft_publish(&draft, &merged, err) < 0)
        return -1;
    auto_upload upload = {0};
    if (in_cluster(core) &&
        upload_file(core, HOME_LAYER(&core->host.home, merged.file), &upload, err) < 0)
        return -1;
    TEXT_COPY(merged.object, upload.row.id);
    return store_merge(&draft, run, &merged, &upload, err);
}

static int would_pass_quota(struct core *core, struct run run, struct error *err)
{
    int64_t room;
    auto_db db = store_read(core->store);
    return layers_quota_room(db, run.layers[0].project_id, &room, err) < 0 ? -1
                                                                           : run_bytes(run) > room;
}

int merge_for_depth(struct core *core, const char *layer_id, struct error *err)
{
    for (;;) {
        auto_chain chain = {0};
        if (chain_pin(core, layer_id, &chain, err) < 0)
            return err->status == 404 ? 0 : -1;
        struct run run = compaction_choose((struct run){chain.layers, chain.count});
        if (run.count == 0 || run_must_wait(core, run))
            return 0;
        int spared = chain.count > DEPTH_MAX ? 0 : would_pass_quota(core, run, err);
        if (spared != 0)
            return MIN(spared, 0);
        if (merge_run(core, run, err) < 0)
            return -1;
    }
}
