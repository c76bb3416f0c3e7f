#include "firewall/firewall.h"

#include "core/secrets.h"
#include "firewall/injection.h"
#include "firewall/networks.h"
#include "firewall/policies.h"
#include "firewall/signer.h"
#include "firewall/vault.h"

#define AUTHORITY_CONTEXT(sandbox) PATH("%s's authority", (sandbox)->id)

static json_t *load_request(const struct core *core, const struct sandbox *sandbox,
                            struct error *err)
{
    return policies_load(core, sandbox->id, sandbox->network_policy, sandbox->sealed_policy, err);
}

/* All that a keeper's policy is made of. */
struct parts {
    struct policy *policy;
    json_t *attached; /* NULL if no secret is */
    json_t *secrets;  /* NULL if none can be needed */
};

static void parts_free(struct parts *parts)
{
    policy_release(&parts->policy);
    json_decref(parts->attached);
    json_decref(parts->secrets);
}

static int load_parts(struct core *core, const struct sandbox *sandbox, struct parts *ret,
                      struct error *err)
{
    auto_json *request = load_request(core, sandbox, err);
    if (!request || !(ret->policy = policy_parse(request, "networkPolicy", err)))
        return -1;
    ret->attached = row_json(sandbox->secrets);
    if (!ret->attached && !ret->policy->has_rules)
        return 0;
    ret->secrets = vault_open(core, sandbox->project_id, err);
    return ret->secrets ? 0 : -1;
}

/* The result is parsed too, since secrets can take a policy past its limits. */
static struct policy *merge(const struct parts *parts, struct error *err)
{
    if (json_object_size(parts->secrets) == 0 && !parts->policy->has_rules)
        return policy_hold(parts->policy);
    auto_json *request = injection_apply(parts->policy, parts->secrets, parts->attached, err);
    struct policy *merged = request ? policy_parse(request, "networkPolicy", err) : NULL;
    if (!merged)
        error_prefix(err, "with its secrets added");
    return merged;
}

static int check_attached(const struct parts *parts, struct error *err)
{
    for (size_t i = 0; i < json_array_size(parts->attached); i++) {
        const char *name = json_string_value(json_array_get(parts->attached, i));
        if (!json_object_get(parts->secrets, name))
            return fail_input(err,
                              "the project has no secret \"%s\"; store it with "
                              "`sandlot secret set %s --domain HOST`",
                              name, name);
    }
    return 0;
}

static int check_network(struct core *core, const struct sandbox *sandbox, struct error *err)
{
    auto_network network = {0};
    int granted = network_find_granted(core, sandbox, &network, err);
    if (granted != 0 || !*sandbox->network_name)
        return MIN(granted, 0);
    return fail_input(err, "networkId: the project has not been granted a network \"%s\"",
                      sandbox->network_name);
}

int firewall_check(struct core *core, const struct sandbox *sandbox,
                   struct firewall_changes changes, struct error *err)
{
    if (changes.network && check_network(core, sandbox, err) < 0)
        return -1;
    CLEANUP(parts_free) struct parts parts = {0};
    if (load_parts(core, sandbox, &parts, err) < 0)
        return -1;
    if (changes.policy && injection_check(parts.policy, parts.secrets, err) < 0)
        return fail_context(err, "networkPolicy");
    if (changes.npm && !json_object_get(parts.secrets, NPM_SECRET))
        return fail_input(err, "credentials.npm needs the project's secret \"" NPM_SECRET
                               "\"; store it with "
                               "`sandlot secret set " NPM_SECRET " --domain REGISTRY`");
    if (changes.secrets && check_attached(&parts, err) < 0)
        return fail_context(err, "secrets");
    auto_policy merged = merge(&parts, err);
    return merged ? 0 : -1;
}

static bool forwards(const struct policy *policy)
{
    for (size_t i = 0; i < policy->domain_count; i++)
        for (size_t k = 0; k < policy->domains[i].rule_count; k++)
            if (policy->domains[i].rules[k].action == RULE_FORWARD)
                return true;
    return false;
}

static int add_policy(struct core *core, const struct sandbox *sandbox, json_t *into,
                      struct error *err)
{
    CLEANUP(parts_free) struct parts parts = {0};
    auto_policy merged = load_parts(core, sandbox, &parts, err) < 0 ? NULL : merge(&parts, err);
    if (!merged)
        return -1;
    json_object_set(into, "policy", merged->source);
    return forwards(merged) ? json_object_set_new(into, "signer", signer_for(core, sandbox, err))
                            : 0;
}

static int add_private(struct core *core, const struct sandbox *sandbox, json_t *into,
                       struct error *err)
{
    auto_network network = {0};
    int granted = network_find_granted(core, sandbox, &network, err);
    if (granted <= 0)
        return granted;
    json_t *ranges = row_json(network.ranges);
    return json_object_set_new(into, "private",
                               JSON("{so ss* ss*}", "ranges", ranges ? ranges : json_array(),
                                    "sourceAddress",
                                    *network.source_address ? network.source_address : NULL,
                                    "interface", *network.interface ? network.interface : NULL));
}

static int add_authority(const struct core *core, const struct sandbox *sandbox, json_t *into,
                         struct error *err)
{
    if (!*sandbox->sealed_authority)
        return 0;
    return json_object_set_new(
        into, "authority",
        secrets_open(core, AUTHORITY_CONTEXT(sandbox), sandbox->sealed_authority, err));
}

json_t *firewall_compose(struct core *core, const struct sandbox *sandbox, struct error *err)
{
    auto_json *network = must(json_copy(core->uplink));
    if (add_policy(core, sandbox, network, err) < 0 ||
        add_private(core, sandbox, network, err) < 0 ||
        add_authority(core, sandbox, network, err) < 0)
        return NULL;
    return TAKE(network);
}

void firewall_set_authority(const struct core *core, struct sandbox *sandbox,
                            const json_t *authority)
{
    secrets_seal(core, AUTHORITY_CONTEXT(sandbox), authority, &sandbox->sealed_authority);
}

bool firewall_may_use(const struct core *core, const struct sandbox *sandbox, const char *secret)
{
    auto_json *request = load_request(core, sandbox, &(struct error){0});
    if (!request || strstr(sandbox->secrets, PATH("\"%s\"", secret)))
        return true;
    auto_buf text = {0};
    json_append(request, &text);
    return strstr(buf_text(&text), PATH(INJECTION_REFERENCE "%s}}", secret));
}
