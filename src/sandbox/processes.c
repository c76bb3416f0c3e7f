#include "sandbox/processes.h"

#include "core/secrets.h"
#include "keeper/link.h"
#include "sandbox/redact.h"
#include "storage/images.h"

static void add_values(json_t *list, const json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value)
        json_array_append(list, value);
}

static json_t *describe(const json_t *request, const json_t *sandbox_env,
                        const struct process_wish *wish)
{
    auto_json *secrets = json_array();
    add_values(secrets, sandbox_env);
    add_values(secrets, wish->env);
    json_t *words = redact_arguments(json_object_get(request, "argv"), secrets);
    json_t *description =
        JSON("{sO so sb}", "command", json_array_get(words, 0), "args", words, "sudo", wish->sudo);
    json_array_remove(words, 0);
    return description;
}

json_t *process_compose(struct core *core, const struct session *session,
                        const struct process_wish *wish, json_t **ret_for_log, struct error *err)
{
    auto_sandbox sandbox = {0};
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &sandbox_table, session->sandbox_id, &sandbox, err);
    db_release(&db);
    if (found == 0 || session->stopped_at)
        found = link_fail_stopped(err);
    if (found < 0)
        return NULL;
    auto_json *image = image_read_config(core, sandbox.image_digest, err);
    auto_json *env = image ? secrets_open(core, sandbox.id, sandbox.sealed_env, err) : NULL;
    if (!env)
        return NULL;
    json_t *request = process_request(image, wish->is_tool ? NULL : env, wish);
    if (ret_for_log)
        *ret_for_log = describe(request, env, wish);
    return request;
}
