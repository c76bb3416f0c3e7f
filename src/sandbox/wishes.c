#include "sandbox/wishes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "core/secrets.h"
#include "firewall/firewall.h"
#include "firewall/policies.h"
#include "sandbox/mounts.h"
#include "sandbox/ports.h"
#include "storage/snapshots.h"
#include "supply/image_resolve.h"

#define DEFAULT_TIMEOUT_MS 300000
#define DEFAULT_LEAD_TIME_MS 60000

static void attach_secrets(const struct sandbox_wish *wish, struct sandbox *sandbox)
{
    auto_json *set = json_object();
    for (size_t i = 0; i < json_array_size(wish->secrets); i++)
        json_object_set_new(set, json_string_value(json_array_get(wish->secrets, i)), json_true());
    if (wish->attaches_npm)
        json_object_set_new(set, NPM_SECRET, json_true());
    auto_json *names = json_array();
    for (void *it = json_object_iter(set); it; it = json_object_iter_next(set, it))
        json_array_append_new(names, json_string(json_object_iter_key(it)));
    row_set_json(&sandbox->secrets, names);
}

static void apply_retention(const struct sandbox_wish *wish, struct sandbox *sandbox)
{
    if (wish->sets_expiration)
        sandbox->snapshot_expiration = wish->snapshot_expiration;
    if (wish->sets_keep) {
        sandbox->keep_count = wish->keep_count;
        sandbox->keep_expiration = wish->keep_expiration;
        sandbox->spares_evicted = wish->spares_evicted;
    }
}

static int apply_regions(const struct sandbox_wish *wish, struct sandbox *sandbox,
                         struct error *err)
{
    if (wish->region)
        TEXT_COPY(sandbox->region, wish->region);
    if (wish->failover_regions)
        row_set_json(&sandbox->failover_regions, wish->failover_regions);
    auto_json *others = row_json(sandbox->failover_regions);
    for (size_t i = 0; i < json_array_size(others); i++)
        if (text_equal(json_string_value(json_array_get(others, i)), sandbox->region))
            return fail_input(err, "failoverRegions must not name the sandbox's region, %s",
                              sandbox->region);
    return 0;
}

int wish_apply(struct core *core, const struct sandbox_wish *wish, struct sandbox *sandbox,
               struct error *err)
{
    int64_t longest = core->host.settings.max_timeout_ms;
    if (wish->timeout_ms > longest)
        return fail_input(err, "timeout can be at most %" PRId64 " ms (max-timeout)", longest);
    if (wish->timeout_ms)
        sandbox->timeout = wish->timeout_ms;
    if (wish->vcpus)
        sandbox->vcpus = wish->vcpus;
    if (wish->lead_time_ms)
        sandbox->lead_time = wish->lead_time_ms;
    if (wish->sets_persistent)
        sandbox->persistent = wish->persistent;
    apply_retention(wish, sandbox);
    if (apply_regions(wish, sandbox, err) < 0 ||
        (wish->mounts && mounts_apply(core, wish->mounts, sandbox, err) < 0))
        return -1;
    if (wish->env)
        secrets_seal(core, sandbox->id, wish->env, &sandbox->sealed_env);
    if (wish->tags)
        row_set_json(&sandbox->tags, wish->tags);
    if (wish->ports)
        ports_assign(sandbox, wish->ports);
    if (wish->secrets || wish->attaches_npm)
        attach_secrets(wish, sandbox);
    if (wish->network_name)
        TEXT_COPY(sandbox->network_name, wish->network_name);
    if (!wish->network_policy)
        return 0;
    return policies_store(core, sandbox->id, wish->network_policy, "networkPolicy",
                          &sandbox->network_policy, &sandbox->sealed_policy, err);
}

const char *wish_default_region(const struct core *core, const struct project *project)
{
    return *project->default_region ? project->default_region : core->host.settings.region;
}

static void apply_defaults(const struct core *core, const struct project *project,
                           struct sandbox *sandbox)
{
    sandbox->persistent = sandbox->is_perishable = true;
    sandbox->vcpus = DEFAULT_VCPUS;
    sandbox->timeout = MIN(DEFAULT_TIMEOUT_MS, core->host.settings.max_timeout_ms);
    sandbox->lead_time = DEFAULT_LEAD_TIME_MS;
    sandbox->disk_bytes = core->host.settings.disk_size;
    sandbox->snapshot_expiration = EXPIRATION_UNSET;
    TEXT_COPY(sandbox->region, wish_default_region(core, project));
    row_set(&sandbox->sealed_authority, "");
    row_set(&sandbox->secrets, "");
    row_set(&sandbox->ports, "");
    row_set(&sandbox->tags, "");
    row_set(&sandbox->mounts, "");
    row_set(&sandbox->failover_regions, "");
}

/* What needs sealing or checking comes in the wish instead: see sandbox/forks.c. */
static void apply_model(const struct core *core, const struct sandbox *model,
                        struct sandbox *sandbox)
{
    sandbox->persistent = model->persistent;
    sandbox->vcpus = model->vcpus;
    sandbox->timeout = MIN(model->timeout, core->host.settings.max_timeout_ms);
    sandbox->lead_time = model->lead_time;
    sandbox->disk_bytes = model->disk_bytes;
    sandbox->snapshot_expiration = model->snapshot_expiration;
    sandbox->keep_count = model->keep_count;
    sandbox->keep_expiration = model->keep_expiration;
    sandbox->spares_evicted = model->spares_evicted;
    TEXT_COPY(sandbox->region, model->region);
    TEXT_COPY(sandbox->image_name, model->image_name);
    TEXT_COPY(sandbox->image_reference, model->image_reference);
    TEXT_COPY(sandbox->image_digest, model->image_digest);
    TEXT_COPY(sandbox->runtime, model->runtime);
    row_set(&sandbox->cwd, model->cwd);
}

static int choose_image(struct core *core, const struct project *project,
                        const struct sandbox_wish *wish, struct sandbox *sandbox,
                        struct image_use *ret, struct error *err)
{
    struct image_wish wanted = {project, wish->caller, wish->image, wish->runtime,
                                wish->vcpus ? wish->vcpus : sandbox->vcpus};
    if (image_resolve(core, &wanted, ret, err) < 0)
        return -1;
    auto_json *config = row_json(ret->row.config);
    TEXT_COPY(sandbox->image_name, ret->row.name);
    TEXT_COPY(sandbox->image_reference, ret->reference);
    TEXT_COPY(sandbox->image_digest, ret->row.digest);
    TEXT_COPY(sandbox->runtime, wish->runtime ? wish->runtime : "");
    row_set(&sandbox->cwd, json_text_at(config, "cwd"));
    return 0;
}

int wish_fit_region(const char *asked, const struct sandbox *model, const struct snapshot *snapshot,
                    struct sandbox *sandbox, struct error *err)
{
    if (asked)
        return snapshot_check_region(snapshot, asked, err);
    if (!model && snapshot_check_region(snapshot, sandbox->region, err) < 0)
        TEXT_COPY(sandbox->region, snapshot->region);
    return 0;
}

static int choose_snapshot(struct core *core, const struct sandbox_wish *wish,
                           struct sandbox *sandbox, struct error *err)
{
    auto_snapshot snapshot = {0};
    if (snapshot_find(core, sandbox->project_id, wish->snapshot_id, &snapshot, err) < 0)
        return -1;
    TEXT_COPY(sandbox->snapshot_id, snapshot.id);
    return wish_fit_region(wish->region, wish->model, &snapshot, sandbox, err);
}

static int choose_origin(struct core *core, const struct project *project,
                         const struct sandbox_wish *wish, struct sandbox *sandbox,
                         struct image_use *ret_image, struct error *err)
{
    bool chooses = wish->image || wish->runtime || !(wish->model || wish->snapshot_id);
    if (chooses ? choose_image(core, project, wish, sandbox, ret_image, err) < 0
                : wish->model && image_use_begin(core, sandbox->image_digest, ret_image, err) < 0)
        return -1;
    /* A fork onto another image has no use for files that were written over the old one. */
    if (wish->model && !text_equal(wish->model->image_digest, sandbox->image_digest))
        return 0;
    return wish->snapshot_id ? choose_snapshot(core, wish, sandbox, err) : 0;
}

int wish_build(struct core *core, const struct project *project, const struct sandbox_wish *wish,
               struct sandbox *ret, struct image_use *ret_image, struct error *err)
{
    *ret = (struct sandbox){.created_at = epoch_ms(), .awaits_source = wish->source != NULL};
    id_generate("sbx_", ret->id);
    TEXT_COPY(ret->project_id, project->id);
    if (wish->name)
        TEXT_COPY(ret->name, wish->name);
    else
        snprintf(ret->name, sizeof ret->name, "sandbox-%.12s", ret->id + 4);

    struct sandbox_wish whole = *wish;
    auto_json *inherited = wish->network_policy
                               ? NULL
                               : policies_load(core, project->id, project->default_policy,
                                               project->sealed_policy, err);
    if (inherited)
        whole.network_policy = inherited;
    apply_defaults(core, project, ret);
    if (wish->model)
        apply_model(core, wish->model, ret);
    if (!whole.network_policy || choose_origin(core, project, wish, ret, ret_image, err) < 0 ||
        wish_apply(core, &whole, ret, err) < 0)
        return -1;
    return wish_check_firewall(core, &whole, ret, err);
}

int wish_check_firewall(struct core *core, const struct sandbox_wish *wish,
                        const struct sandbox *sandbox, struct error *err)
{
    struct firewall_changes changes = {.network = wish->network_name,
                                       .policy = wish->network_policy,
                                       .npm = wish->attaches_npm,
                                       .secrets = wish->secrets};
    return firewall_check(core, sandbox, changes, err);
}
