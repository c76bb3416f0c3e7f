#include "access/access.h"
#include "access/projects.h"
#include "api/fields.h"
#include "api/handlers.h"
#include "api/shapes.h"
#include "base/text.h"

#define LIFETIME_MAX_MS (INT64_C(100) * 365 * 86400000)

/* Leaves the token's project in the call, or none if that was deleted. */
static json_t *describe(struct call *call, const struct token *token)
{
    struct error ignored;
    project_free(&call->project);
    auto_db db = store_read(call->core->store);
    project_find(db, token->project_id, &call->project, &ignored);
    return shape_token(token, call->project.name);
}

static int reply_with_token(struct call *call, const char *action, const struct token *token,
                            const char *secret)
{
    json_t *shape = describe(call, token);
    call_audit_done(call, action, JSON("{ss}", "target", token->id));
    return call_reply(call, JSON("{so ss*}", "token", shape, "secret", secret));
}

int handle_token_list(struct call *call, struct error *err)
{
    auto_rows tokens = {0};
    auto_db db = store_read(call->core->store);
    if (db_list(db, &token_table, "ORDER BY created_at, id", DB_NO_ARGS, &tokens, err) < 0)
        return -1;
    db_release(&db);
    json_t *list = json_array();
    for (size_t i = 0; i < tokens.count; i++)
        json_array_append_new(list, describe(call, db_rows_at(&tokens, i)));
    return call_reply(call, JSON("{so}", "tokens", list));
}

int handle_token_create(struct call *call, struct error *err)
{
    struct token_wish wish = {.kind = "write"};
    const struct field fields[] = {
        {"name", FIELD_NAME, &wish.name, 1, NAME_SIZE - 1},
        {"kind", FIELD_TEXT, &wish.kind, 1, WORD_SIZE - 1},
        {"project", FIELD_NAME, &wish.project, 1, NAME_SIZE - 1},
        {"team", FIELD_NAME, &wish.team, 1, NAME_SIZE - 1},
        {"expiresIn", FIELD_INT, &wish.lifetime_ms, 1000, LIFETIME_MAX_MS},
    };
    if (FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    bool is_admin = text_equal(wish.kind, "admin");
    bool is_metrics = text_equal(wish.kind, "metrics");
    if (!is_admin && !is_metrics && !text_equal(wish.kind, "write") &&
        !text_equal(wish.kind, "read"))
        return fail_input(err, "kind must be write, read, admin or metrics");
    if (is_metrics && (wish.project || wish.team))
        return fail_input(err, "a metrics token is for the whole server");
    if (is_admin + !!wish.project + !!wish.team > 1)
        return fail_input(err, "a token is for one project, or one team, or is an admin's");
    if (!is_admin && !is_metrics && !wish.team && !wish.project)
        wish.project = call->project.id;

    struct token token;
    auto_buf secret = {0};
    if (token_create(call->core, &wish, &token, &secret, err) < 0)
        return -1;
    return reply_with_token(call, "token.create", &token, secret.data);
}

int handle_token_revoke(struct call *call, struct error *err)
{
    struct token token;
    if (token_revoke(call->core, call->params[0], &token, err) < 0)
        return -1;
    return reply_with_token(call, "token.revoke", &token, NULL);
}
