#include "core/wishes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "core/firewall.h"
#include "core/policies.h"
#include "core/ports.h"
#include "core/secrets.h"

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
    if (wish->region)
        TEXT_COPY(sandbox->region, wish->region);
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

static int apply_defaults(struct core *core, const struct project *project, struct sandbox *sandbox,
                          struct error *err)
{
    auto_json *image = core_image_config(core, core->default_image.digest, err);
    if (!image)
        return -1;
    sandbox->persistent = true;
    sandbox->vcpus = DEFAULT_VCPUS;
    sandbox->timeout = MIN(DEFAULT_TIMEOUT_MS, core->host.settings.max_timeout_ms);
    sandbox->lead_time = DEFAULT_LEAD_TIME_MS;
    sandbox->disk_bytes = core->host.settings.disk_size;
    TEXT_COPY(sandbox->image_name, core->default_image.name);
    TEXT_COPY(sandbox->image_digest, core->default_image.digest);
    TEXT_COPY(sandbox->region, *project->default_region ? project->default_region : DEFAULT_REGION);
    row_set(&sandbox->cwd, json_text_at(image, "cwd"));
    row_set(&sandbox->sealed_authority, "");
    row_set(&sandbox->secrets, "");
    row_set(&sandbox->ports, "");
    row_set(&sandbox->tags, "");
    return 0;
}

int wish_build(struct core *core, const struct project *project, const struct sandbox_wish *wish,
               struct sandbox *ret, struct error *err)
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
    if (!whole.network_policy || apply_defaults(core, project, ret, err) < 0 ||
        wish_apply(core, &whole, ret, err) < 0)
        return -1;
    return firewall_check(core, ret, &whole, err);
}
