#include "sandbox/regions.h"

#include "base/text.h"
#include "storage/snapshots.h"

/* A drive is in one region, so a sandbox with drives never fails over. */
static json_t *allowed(const struct sandbox *sandbox, const struct snapshot *snapshot,
                       struct error *err)
{
    auto_json *regions = JSON("[s]", sandbox->region);
    auto_json *others = *sandbox->mounts ? NULL : row_json(sandbox->failover_regions);
    if (others)
        json_array_extend(regions, others);
    for (size_t i = json_array_size(regions); *snapshot->id && i-- > 0;)
        if (snapshot_check_region(snapshot, json_string_value(json_array_get(regions, i)), err) < 0)
            json_array_remove(regions, i);
    return json_array_size(regions) > 0 ? TAKE(regions) : NULL;
}

static int describe(const struct sandbox *sandbox, const struct snapshot *snapshot,
                    struct placement_wish *ret, struct error *err)
{
    ret->grant = grant_for(sandbox);
    TEXT_COPY(ret->layer_id, snapshot->layer_id);
    ret->regions = allowed(sandbox, snapshot, err);
    return ret->regions ? 0 : -1;
}

/* One that is gone restricts nothing: the start itself says what is wrong. */
static int find_snapshot(struct core *core, const char *project_id, const char *id,
                         struct snapshot *ret, struct error *err)
{
    if (!id || !*id || snapshot_find(core, project_id, id, ret, err) == 0)
        return 0;
    snapshot_free(ret);
    return err->status >= 500 ? -1 : 0;
}

int regions_for_resume(struct core *core, const struct sandbox *sandbox, struct placement_wish *ret,
                       struct error *err)
{
    auto_snapshot snapshot = {0};
    if (find_snapshot(core, sandbox->project_id, sandbox->snapshot_id, &snapshot, err) < 0)
        return -1;
    return describe(sandbox, &snapshot, ret, err);
}

int regions_for_create(struct core *core, const struct project *project,
                       const struct sandbox_wish *wish, const struct sandbox *source,
                       struct placement_wish *ret, char ret_region[WORD_SIZE], struct error *err)
{
    const char *inherited = source && !wish->image && !wish->runtime ? source->snapshot_id : NULL;
    auto_snapshot snapshot = {0};
    if (find_snapshot(core, project->id, source ? inherited : wish->snapshot_id, &snapshot, err) <
        0)
        return -1;
    auto_sandbox draft = {.vcpus = wish->vcpus ? wish->vcpus
                                   : source    ? source->vcpus
                                               : DEFAULT_VCPUS,
                          .disk_bytes =
                              source ? source->disk_bytes : core->host.settings.disk_size};
    TEXT_COPY(draft.region, source ? source->region : wish_default_region(core, project));
    if (*snapshot.id && wish_fit_region(wish->region, source, &snapshot, &draft, err) < 0)
        return -1;
    if (wish->region)
        TEXT_COPY(draft.region, wish->region);
    row_set(&draft.failover_regions, source ? source->failover_regions : "");
    if (wish->failover_regions)
        row_set_json(&draft.failover_regions, wish->failover_regions);
    row_set_json(&draft.mounts, wish->mounts);
    text_copy(ret_region, WORD_SIZE, draft.region);
    return describe(&draft, &snapshot, ret, err);
}

int regions_check_here(const struct core *core, const struct sandbox *sandbox,
                       const struct snapshot *snapshot, struct error *err)
{
    const char *here = core->host.settings.region;
    auto_json *regions = allowed(sandbox, snapshot, err);
    if (!regions)
        return -1;
    for (size_t i = 0; i < json_array_size(regions); i++)
        if (text_equal(json_string_value(json_array_get(regions, i)), here))
            return 0;
    return fail(err, 429, "no_capacity", "\"%s\" may not run in %s", sandbox->name, here);
}
