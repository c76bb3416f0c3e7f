#include "firewall/vault.h"

#include <strings.h>

#include "access/projects.h"
#include "base/text.h"
#include "core/secrets.h"
#include "policy/rules.h"

#define DEFAULT_HEADER "Authorization"

static int set_domains(struct secret *secret, const json_t *domains, struct error *err)
{
    auto_json *patterns = json_array();
    for (size_t i = 0; i < json_array_size(domains); i++) {
        char pattern[HOST_NAME_SIZE];
        if (!pattern_normalise(json_string_value(json_array_get(domains, i)), pattern))
            return fail_input(err, "domains[%zu] must be like api.example.com or *.example.com", i);
        if (!pattern[strspn(pattern, "*.")])
            return fail_input(err, "domains[%zu] would send the secret to any domain", i);
        json_array_append_new(patterns, json_string(pattern));
    }
    row_set_json(&secret->domains, patterns);
    return 0;
}

static int set_header(struct secret *secret, const struct secret_wish *wish, struct error *err)
{
    TEXT_COPY(secret->header, wish->header ? wish->header : DEFAULT_HEADER);
    const char *usual = strcasecmp(secret->header, DEFAULT_HEADER) == 0 ? "Bearer " : "";
    TEXT_COPY(secret->prefix, wish->prefix ? wish->prefix : usual);
    if (strcasecmp(secret->header, "host") == 0)
        return fail_input(err, "header cannot be Host");
    /* What a rule cannot set must be refused now, and not when a session is given it. */
    auto_buf value = {0};
    buf_printf(&value, "%s%s", secret->prefix, wish->value);
    return rule_check_header(secret->header, value.data, "the secret", err);
}

static int find(struct db *db, const char *project_id, const char *name, struct secret *ret,
                struct error *err)
{
    return db_get(db, &secret_table, "WHERE project_id = $1 AND name = $2",
                  DB_ARGS(DB_TEXT(project_id), DB_TEXT(name)), ret, err);
}

static int begin_secret(struct db *db, const char *project_id, const char *name, struct secret *ret,
                        struct error *err)
{
    int64_t count;
    if (project_check_exists(db, project_id, err) < 0 ||
        db_number(db, "SELECT COUNT(*) FROM secrets WHERE project_id = $1",
                  DB_ARGS(DB_TEXT(project_id)), &count, err) < 0)
        return -1;
    if (count >= VAULT_SECRETS_MAX)
        return fail_input(err, "a project can have at most %d secrets", VAULT_SECRETS_MAX);
    id_generate("sec_", ret->id);
    TEXT_COPY(ret->project_id, project_id);
    TEXT_COPY(ret->name, name);
    ret->created_at = epoch_ms();
    return 0;
}

int vault_set(struct core *core, const char *project_id, const struct secret_wish *wish,
              struct secret *ret, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    int found = db ? find(db, project_id, wish->name, ret, err) : -1;
    if (found < 0 || (!found && begin_secret(db, project_id, wish->name, ret, err) < 0) ||
        set_domains(ret, wish->domains, err) < 0 || set_header(ret, wish, err) < 0)
        return -1;
    auto_json *plain = JSON("{ss}", "value", wish->value);
    secrets_seal(core, ret->id, plain, &ret->sealed_value);
    ret->updated_at = epoch_ms();
    return (found ? db_update : db_insert)(db, &secret_table, ret, err) < 0 ? -1
                                                                            : db_commit(db, err);
}

int vault_delete(struct core *core, const char *project_id, const char *name, struct secret *ret,
                 struct error *err)
{
    auto_db db = store_begin(core->store, err);
    int found = db ? find(db, project_id, name, ret, err) : -1;
    if (found == 0)
        return fail_missing(err, "there is no secret \"%.128s\"", name);
    if (found < 0 ||
        db_run(db, "DELETE FROM secrets WHERE id = $1", DB_ARGS(DB_TEXT(ret->id)), err) < 0)
        return -1;
    return db_commit(db, err);
}

int vault_list(struct core *core, const char *project_id, struct db_rows *into, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_list(db, &secret_table, "WHERE project_id = $1 ORDER BY name",
                   DB_ARGS(DB_TEXT(project_id)), into, err);
}

json_t *vault_open(struct core *core, const char *project_id, struct error *err)
{
    auto_rows rows = {0};
    if (vault_list(core, project_id, &rows, err) < 0)
        return NULL;
    auto_json *secrets = json_object();
    for (size_t i = 0; i < rows.count; i++) {
        const struct secret *row = db_rows_at(&rows, i);
        json_t *secret = secrets_open(core, row->id, row->sealed_value, err);
        if (!secret)
            return NULL;
        json_put_text(secret, "header", row->header);
        json_put_text(secret, "prefix", row->prefix);
        json_object_set_new(secret, "domains", row_json(row->domains));
        json_object_set_new(secrets, row->name, secret);
    }
    return TAKE(secrets);
}
