#include "core/compaction_merge.h"

#include <inttypes.h>

#include "base/text.h"
#include "core/chains.h"
#include "core/compaction_plan.h"
#include "core/layers_check.h"
#include "core/layers_draft.h"

bool run_is_damaged(struct run run)
{
    for (size_t i = 0; i < run.count; i++)
        if (*run.layers[i].damage)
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

/* Nothing but a merge changes a row's file or parent, so if the top is there, the run is too. */
static int store_merge(struct layer_draft *draft, struct run run, const struct layer *merged,
                       struct error *err)
{
    const struct layer *top = &run.layers[run.count - 1];
    auto_strings freed = {0};
    auto_db db = store_begin(draft->core->store, err);
    int found =
        db ? db_run(db, "SELECT 1 FROM layers WHERE file = $1", DB_ARGS(DB_TEXT(top->file)), err)
           : -1;
    if (found <= 0)
        return found;
    if (db_update(db, &layer_table, merged, err) < 0 ||
        layers_release(db, top->parent_id, &freed, err) < 0)
        return -1;
    /* A commit that fails may yet be found in the log, so both files are left for the sweep. */
    draft->is_stored = true;
    if (db_commit(db, err) < 0)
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
    if (disk_job_may_go_on(core, true, err) < 0 || check_room(core, run, err) < 0 ||
        layers_check(core, run.layers, run.count, CHECK_CONTENT, err) < 0 ||
        layer_draft_begin(core, &draft, err) < 0)
        return -1;
    if (run_merge_into(core, run, draft.fd, err) < 0)
        return run_blame(core, run, err);
    struct layer merged = run.layers[run.count - 1];
    TEXT_COPY(merged.parent_id, run.layers[0].parent_id);
    if (layers_check(core, run.layers, run.count, CHECK_QUICK, err) < 0 ||
        layer_draft_publish(&draft, &merged, err) < 0)
        return -1;
    return store_merge(&draft, run, &merged, err);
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
        if (run.count == 0 || run_is_damaged(run))
            return 0;
        int spared = chain.count > DEPTH_MAX ? 0 : would_pass_quota(core, run, err);
        if (spared != 0)
            return MIN(spared, 0);
        if (merge_run(core, run, err) < 0)
            return -1;
    }
}
