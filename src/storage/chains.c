#include "storage/chains.h"

#include "base/text.h"
#include "storage/layers_pins.h"
#include "storage/replica_fetch.h"

/* One statement, so that it sees a merge whole or not at all. */
static const char in_chain[] =
    "WHERE id IN (WITH RECURSIVE below (id) AS (SELECT $1 UNION"
    " SELECT parent_id FROM layers JOIN below USING (id)) SELECT id FROM below)";

static const struct layer *find(const struct db_rows *rows, const char *id)
{
    for (size_t i = 0; i < rows->count; i++) {
        const struct layer *layer = db_rows_at(rows, i);
        if (text_equal(layer->id, id))
            return layer;
    }
    return NULL;
}

int chain_pin(struct core *core, const char *layer_id, struct chain *ret, struct error *err)
{
    auto_rows rows = {0};
    auto_db db = store_read(core->store);
    HOLD(&pins_lock);
    if (db_list(db, &layer_table, in_chain, DB_ARGS(DB_TEXT(layer_id)), &rows, err) < 0)
        return -1;
    if (*layer_id && rows.count == 0)
        return fail_missing(err, "its disk has just been deleted");
    auto_free struct layer *layers = must(calloc(rows.count + 1, sizeof *layers));
    const char *id = layer_id;
    for (size_t i = rows.count; i-- > 0; id = layers[i].parent_id)
        layers[i] = *find(&rows, id);
    if (*layers[0].parent_id)
        return fail(err, 409, LAYER_DAMAGED, "the store has lost the layer below %s", layers[0].id);

    *ret = (struct chain){core, TAKE(layers), rows.count, must(json_array())};
    for (size_t i = 0; i < ret->count; i++) {
        const char *file = ret->layers[i].file;
        pin_add(file);
        json_array_append_new(ret->paths, json_string(HOME_LAYER(&core->host.home, file)));
    }
    return 0;
}

static bool has_same_objects(const struct chain *a, const struct chain *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (!text_equal(a->layers[i].object, b->layers[i].object))
            return false;
    return a->count == b->count;
}

int chain_open_checked(struct core *core, const char *layer_id, enum check_depth depth,
                       struct chain *ret, struct error *err)
{
    int64_t since = monotonic_ms();
    auto_chain chain = {0};
    if (chain_pin(core, layer_id, &chain, err) < 0)
        return -1;
    while (layers_check(core, chain.layers, chain.count, depth, err) < 0) {
        /* Pins hold only this node's files, so a merge or a deletion may have taken an object. */
        bool may_be_stale = in_cluster(core) && err->status == 409;
        if (!may_be_stale && !fetch_await_upload(core, since, err))
            return -1;
        auto_chain old = chain;
        chain = (struct chain){0};
        if (chain_pin(core, layer_id, &chain, err) < 0)
            return -1;
        if (may_be_stale && has_same_objects(&old, &chain))
            return -1;
    }
    *ret = chain;
    chain = (struct chain){0};
    return 0;
}

int chain_open(struct core *core, const char *layer_id, struct chain *ret, struct error *err)
{
    return chain_open_checked(core, layer_id, CHECK_QUICK, ret, err);
}

void chain_close(struct chain *chain)
{
    for (size_t i = 0; i < chain->count; i++)
        pin_drop(chain->core, chain->layers[i].file);
    free(chain->layers);
    json_decref(chain->paths);
    *chain = (struct chain){0};
}
