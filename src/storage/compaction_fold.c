/*
 * A layer that nothing holds stays for the sake of those above it, with all that they hide. It goes
 * once each of them has taken what it still shows of it.
 */
#include "storage/compaction_merge.h"

#include "base/text.h"
#include "storage/chains.h"
#include "storage/layers_check.h"
#include "storage/replica_ledger.h"

/* A fold must free this share of what it copies. */
#define SHARE(mode) ((mode) == FOLD_ON_DEMAND ? 100 : 8)
/* A run this small is folded without asking what that frees. */
#define TRIFLE_BYTES (4 * MIB)

/* By layer: what its branches were like when a fold was last found not to be worth it. */
static json_t *declined;

/* Each child of the layer leads through unheld layers to a head, which is held or branches. */
static int find_heads(struct core *core, const char *id, struct db_rows *heads, struct error *err)
{
    static const char only_child[] =
        "WHERE parent_id = $1 AND (SELECT COUNT(*) FROM layers WHERE parent_id = $1) = 1"
        " AND EXISTS (SELECT 1 FROM layers WHERE id = $1 AND NOT " LAYER_IS_HELD ")";
    auto_db db = store_read(core->store);
    if (db_list(db, &layer_table, "WHERE parent_id = $1 ORDER BY id", DB_ARGS(DB_TEXT(id)), heads,
                err) < 0)
        return -1;
    for (size_t i = 0; i < heads->count; i++) {
        struct layer *head = db_rows_at(heads, i), next;
        for (size_t count = 2; count < RUN_MAX; count++) {
            int found =
                db_get(db, &layer_table, only_child, DB_ARGS(DB_TEXT(head->id)), &next, err);
            if (found < 0)
                return -1;
            if (found == 0)
                break;
            *head = next;
        }
    }
    return 0;
}

/* From the unheld layer up to the head. It is empty if that has been deleted meanwhile. */
static int pin_branch(struct core *core, const char *id, const struct layer *head,
                      struct chain *chain, struct run *ret, struct error *err)
{
    if (chain_pin(core, head->id, chain, err) < 0 && err->status != 404)
        return -1;
    *ret = (struct run){chain->layers, chain->count};
    while (ret->count > 0 && !text_equal(ret->layers[0].id, id))
        *ret = (struct run){ret->layers + 1, ret->count - 1};
    return 0;
}

static int is_worthwhile(struct core *core, const struct layer *layer, const struct db_rows *heads,
                         int64_t share, struct error *err)
{
    int64_t freed = layer->size_bytes, copied = 0;
    for (size_t i = 0; i < heads->count; i++) {
        auto_chain chain = {0};
        struct run run;
        if (pin_branch(core, layer->id, db_rows_at(heads, i), &chain, &run, err) < 0)
            return -1;
        if (run.count == 0 || run_must_wait(core, run))
            return 0;
        if (heads->count == 1 && run_bytes(run) <= TRIFLE_BYTES)
            return 1;
        if (layers_check(core, run.layers, run.count, CHECK_QUICK, err) < 0)
            return -1;
        int64_t merged = run_measure(core, run, err);
        if (merged < 0)
            return run_blame(core, run, err);
        copied += merged;
        freed += run_bytes(run) - layer->size_bytes - merged;
        /* This is where the base of many forks is spared, at the second of them. */
        if (freed <= 0)
            return 0;
    }
    return freed >= copied / share;
}

static struct digest describe_branches(const struct layer *layer, const struct db_rows *heads,
                                       int64_t share)
{
    auto_buf text = {0};
    buf_add_uint(&text, 8, (uint64_t)share);
    buf_add_text(&text, layer->file);
    buf_add_text(&text, layer->damage);
    for (size_t i = 0; i < heads->count; i++) {
        const struct layer *head = db_rows_at(heads, i);
        buf_add_text(&text, head->file);
        buf_add_text(&text, head->object);
    }
    return digest_of(buf_bytes(&text));
}

static int release(struct core *core, const char *id, struct error *err)
{
    auto_strings freed = {0};
    auto_db db = store_begin(core->store, err);
    if (!db || layers_release(db, id, &freed, err) < 0 || db_commit(db, err) < 0)
        return -1;
    db_release(&db);
    if (freed.count > 0)
        layers_discard(core, &freed);
    return freed.count > 0;
}

/* A fold falls to the node that made its first head, or if that is gone to those that have it. */
static int falls_to_us(struct core *core, const struct layer *head, struct error *err)
{
    if (text_equal(head->node_id, core->node_id))
        return 1;
    int is_there = node_is_there(core, head->node_id, err);
    return is_there < 0 ? -1 : !is_there && file_exists(HOME_LAYER(&core->host.home, head->file));
}

/* Returns 1 if it changed anything. */
static int fold(struct core *core, const char *id, enum fold_mode mode, json_t *still_declined,
                struct error *err)
{
    struct layer layer;
    auto_db db = store_read(core->store);
    int found = db_get(db, &layer_table, "WHERE id = $1 AND NOT " LAYER_IS_HELD,
                       DB_ARGS(DB_TEXT(id)), &layer, err);
    db_release(&db);
    auto_rows heads = {0};
    if (found <= 0 || find_heads(core, id, &heads, err) < 0)
        return found == 0 ? 0 : -1;
    if (heads.count == 0)
        return release(core, id, err);
    int is_ours = mode == FOLD_ON_DEMAND ? 1 : falls_to_us(core, db_rows_at(&heads, 0), err);
    if (is_ours <= 0)
        return is_ours;

    int64_t share = SHARE(mode);
    struct digest branches = describe_branches(&layer, &heads, share);
    int worthwhile = text_equal(json_text_at(declined, id), branches.hex)
                         ? 0
                         : is_worthwhile(core, &layer, &heads, share, err);
    if (worthwhile == 0)
        json_put_text(still_declined, id, branches.hex);
    for (size_t i = 0; worthwhile > 0 && i < heads.count; i++) {
        auto_chain chain = {0};
        struct run run;
        if (pin_branch(core, id, db_rows_at(&heads, i), &chain, &run, err) < 0 ||
            (run.count > 0 && merge_run(core, run, err) < 0))
            return -1;
    }
    return worthwhile;
}

static int list_unheld(struct core *core, enum fold_mode mode, struct db_rows *into,
                       struct error *err)
{
#define UNHELD "NOT " LAYER_IS_HELD " ORDER BY size_bytes DESC"
    /* Of the layers that this node made or has, and those below them. */
    static const char near[] =
        "WHERE id IN (WITH RECURSIVE below (id) AS (SELECT id FROM layers WHERE node_id = $1"
        " UNION SELECT id FROM layers JOIN copies USING (file) WHERE copies.node_id = $1"
        " UNION SELECT parent_id FROM layers JOIN below USING (id)) SELECT id FROM below)"
        " AND " UNHELD;
    auto_db db = store_read(core->store);
    if (in_cluster(core) && mode == FOLD_IN_BACKGROUND)
        return db_list(db, &layer_table, near, DB_ARGS(DB_TEXT(core->node_id)), into, err);
    return db_list(db, &layer_table, "WHERE " UNHELD, DB_NO_ARGS, into, err);
#undef UNHELD
}

int fold_unheld(struct core *core, enum fold_mode mode, struct error *err)
{
    int result = 0;
    for (bool changed = true; changed;) {
        auto_rows unheld = {0};
        if (list_unheld(core, mode, &unheld, err) < 0)
            return -1;
        json_t *still_declined = must(json_object());
        changed = false;
        for (size_t i = 0; i < unheld.count; i++) {
            const struct layer *layer = db_rows_at(&unheld, i);
            struct error failure;
            int folded = fold(core, layer->id, mode, still_declined, &failure);
            changed = changed || folded > 0;
            if (folded < 0) {
                *err = failure;
                result = -1;
            }
        }
        json_decref(declined);
        declined = still_declined;
    }
    return result;
}
