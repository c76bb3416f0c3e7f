#include "firewall/policies.h"

#include "core/secrets.h"
#include "policy/policy.h"

/* Not the context of the row's variables, which a guest gets to see. */
#define CONTEXT(owner) PATH("%s's policy", owner)

int policies_store(const struct core *core, const char *owner, const json_t *request,
                   const char *field, char **described, char **sealed, struct error *err)
{
    auto_policy policy = request ? policy_parse(request, field, err) : NULL;
    if (request && !policy)
        return -1;
    auto_json *response = policy ? policy_describe(policy) : NULL;
    auto_json *wrapped = JSON("{sO*}", "policy", request);
    row_set_json(described, response);
    secrets_seal(core, CONTEXT(owner), wrapped, sealed);
    return 0;
}

json_t *policies_load(const struct core *core, const char *owner, const char *described,
                      const char *sealed, struct error *err)
{
    if (*sealed) {
        auto_json *wrapped = secrets_open(core, CONTEXT(owner), sealed, err);
        return json_incref(json_object_get(wrapped, "policy"));
    }
    /* Version 1 of the store has only modes, whose two forms are the same. */
    json_t *mode = *described ? row_json(described) : JSON("{ss}", "mode", "allow-all");
    if (!mode)
        error_set(err, 500, "internal", "the policy of %s is damaged", owner);
    return mode;
}
