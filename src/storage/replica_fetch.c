#include "storage/replica_fetch.h"

#include "base/text.h"
#include "storage/layers_check.h"
#include "storage/layers_tool.h"
#include "storage/replica_cache.h"
#include "storage/replica_ledger.h"
#include "storage/replica_transfers.h"

#define PATIENCE_MS 30000
#define POLL_MIN_MS 10
#define POLL_MAX_MS 500

/* `what` says which file. */
static int fail_not_uploaded(struct core *core, const char *what, const char *node_id,
                             struct error *err)
{
    int is_there = node_is_there(core, node_id, err);
    if (is_there < 0)
        return -1;
    if (is_there)
        return fail(err, 503, UPLOAD_PENDING, "the node %s has yet to upload %s; try again soon",
                    node_id, what);
    return fail(err, 503, "node_unreachable",
                "%s was never uploaded, and the node %s, which has it, is gone", what, node_id);
}

static int finish_layer(struct transfer *transfer, const struct layer *layer, struct error *err)
{
    struct error cause;
    int fetched = transfer_finish(transfer, &cause);
    if (fetched >= 0)
        return fetched;
    *err = cause;
    if (cause.status != 409)
        return fail_context(err, "fetch the layer %s", layer->file);
    return fail(err, 409, LAYER_DAMAGED,
                "the layer %s is damaged in the object store: %s. `sandlot fsck` on a node that "
                "has a copy uploads it again",
                layer->file, cause.message);
}

int fetch_layers(struct core *core, const struct layer *layers, size_t count, bool reads_all,
                 struct error *err)
{
    if (!in_cluster(core))
        return 0;
    auto_free struct transfer **transfers = must(calloc(count + 1, sizeof(struct transfer *)));
    for (size_t i = 0; i < count; i++) {
        struct replica replica = replica_of_layer(&layers[i]);
        cache_note_use(REPLICA_PATH(core, &replica));
        if (*replica.object && (reads_all || !replica_looks_whole(core, &replica)))
            transfers[i] = transfer_join(core, &replica);
    }
    int total = 0;
    for (size_t i = 0; i < count; i++) {
        int fetched = transfers[i] ? finish_layer(transfers[i], &layers[i], err) : 0;
        total = total < 0 || fetched < 0 ? -1 : total + fetched;
    }
    for (const struct layer *it = layers; total >= 0 && it < layers + count; it++) {
        if (*it->object || text_equal(it->node_id, core->node_id))
            continue;
        if (*it->damage)
            return fail(err, 409, LAYER_DAMAGED, "the layer %s is damaged on the node %s: %s",
                        it->file, it->node_id, it->damage);
        return fail_not_uploaded(core, PATH("the layer %s", it->file), it->node_id, err);
    }
    return total;
}

int fetch_image(struct core *core, const struct image *image, bool reads_all, struct error *err)
{
    struct replica replica = replica_of_image(image);
    const char *path = REPLICA_PATH(core, &replica);
    cache_note_use(path);
    if (!*image->object)
        return file_exists(path) || text_equal(image->node_id, core->node_id)
                   ? 0
                   : fail_not_uploaded(core, PATH("the image %s", image->digest), image->node_id,
                                       err);
    if (!reads_all && replica_looks_whole(core, &replica))
        return 0;
    int fetched = transfer_finish(transfer_join(core, &replica), err);
    if (fetched >= 0)
        return fetched;
    if (err->status == 409)
        TEXT_COPY(err->code, IMAGE_DAMAGED);
    return fail_context(err, "fetch the image %s", image->digest);
}

bool fetch_await_upload(struct core *core, int64_t since, struct error *err)
{
    int64_t waited = monotonic_ms() - since;
    if (!text_equal(err->code, UPLOAD_PENDING) || waited >= PATIENCE_MS ||
        disk_job_may_go_on(core, false, err) < 0)
        return false;
    /* Most uploads are over before it is worth asking whether any can succeed. */
    if (waited >= POLL_MAX_MS && bucket_check(core->replicas->bucket, err) < 0)
        return false;
    sleep_ms(MIN(MAX(waited / 8, POLL_MIN_MS), POLL_MAX_MS));
    return true;
}
