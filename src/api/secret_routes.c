/* A project's named secrets. */
#include "api/fields.h"
#include "api/handlers.h"
#include "api/shapes.h"
#include "firewall/vault.h"
#include "sandbox/firewall_sync.h"

#define VALUE_MAX (8 * KIB)
#define DOMAINS_MAX 32

int handle_secret_list(struct call *call, struct error *err)
{
    auto_rows secrets = {0};
    if (vault_list(call->core, call->project.id, &secrets, err) < 0)
        return -1;
    json_t *list = json_array();
    for (size_t i = 0; i < secrets.count; i++)
        json_array_append_new(list, shape_secret(db_rows_at(&secrets, i)));
    return call_reply(call, JSON("{so}", "secrets", list));
}

static int conclude(struct call *call, const char *action, const struct secret *secret,
                    struct error *err)
{
    call_audit_done(call, action,
                    JSON("{ss so}", "target", secret->name, "domains", row_json(secret->domains)));
    if (firewall_sync_secret(call->core, secret->project_id, secret->name, err) < 0)
        return -1;
    return call_reply(call, JSON("{so}", "secret", shape_secret(secret)));
}

int handle_secret_set(struct call *call, struct error *err)
{
    struct secret_wish wish = {.name = call->params[0]};
    const char *project;
    const struct field domain = {"domains", FIELD_TEXT, NULL, 1, HOST_NAME_SIZE};
    const struct field fields[] = {
        {"projectId", FIELD_TEXT, &project, 1, NAME_SIZE - 1},
        {"value", FIELD_TEXT, &wish.value, 1, VALUE_MAX},
        {"domains", FIELD_ARRAY, &wish.domains, 1, DOMAINS_MAX},
        {"header", FIELD_TEXT, &wish.header, 1, NAME_SIZE - 1},
        {"prefix", FIELD_TEXT, &wish.prefix, 0, NAME_SIZE - 1},
    };
    if (strlen(wish.name) >= NAME_SIZE || !fields_is_name(wish.name))
        return fail_input(err, "a secret's name can have up to %d letters, digits, - and _",
                          NAME_SIZE - 1);
    if (FIELDS_DECODE(call->body, fields, err) < 0 ||
        fields_check_items(wish.domains, domain, err) < 0)
        return -1;
    if (!wish.value || !wish.domains)
        return fail_input(err, "%s is required", wish.value ? "domains" : "value");
    auto_secret secret = {0};
    if (vault_set(call->core, call->project.id, &wish, &secret, err) < 0)
        return -1;
    return conclude(call, "secret.set", &secret, err);
}

int handle_secret_delete(struct call *call, struct error *err)
{
    auto_secret secret = {0};
    if (vault_delete(call->core, call->project.id, call->params[0], &secret, err) < 0)
        return -1;
    return conclude(call, "secret.delete", &secret, err);
}
