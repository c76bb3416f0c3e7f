#include "access/access.h"

#include "access/projects.h"
#include "base/encoding.h"
#include "base/text.h"

/* Clients need an expiry, and ask Vercel to refresh a token that is near it. */
#define FOREVER_MS (INT64_C(100) * 365 * 86400000)

static int check_found(int found, const struct token *token, struct error *err)
{
    if (found == 0)
        return fail(err, 401, "forbidden", "the token is not one of this server's");
    if (found > 0 && token->revoked_at)
        return fail(err, 401, "forbidden", "the token was revoked");
    if (found > 0 && token->expires_at && token->expires_at <= epoch_ms())
        return fail(err, 401, "forbidden", "the token has expired");
    return MIN(found, 0);
}

int access_check(struct core *core, const char *secret, struct token *ret, struct error *err)
{
    struct digest digest = digest_of(bytes_of_text(secret));
    auto_db db = store_read(core->store);
    int found =
        db_get(db, &token_table, "WHERE digest = $1", DB_ARGS(DB_TEXT(digest.hex)), ret, err);
    return check_found(found, ret, err);
}

int access_recheck(struct core *core, const char *token_id, struct token *ret, struct error *err)
{
    auto_db db = store_read(core->store);
    return check_found(db_get_by_key(db, &token_table, token_id, ret, err), ret, err);
}

bool token_is_admin(const struct token *token)
{
    return text_equal(token->kind, "admin");
}

bool token_is_for_metrics(const struct token *token)
{
    return text_equal(token->kind, "metrics");
}

bool token_may_write(const struct token *token)
{
    return token_is_admin(token) || text_equal(token->kind, "write");
}

bool token_reaches(const struct token *token, const struct project *project)
{
    if (text_equal(token->scope, "team"))
        return text_equal(token->team_id, project->team_id);
    return token_is_admin(token) || text_equal(token->project_id, project->id);
}

static int first_project_of(struct db *db, const char *team_id, struct project *ret,
                            struct error *err)
{
    return db_get(db, &project_table, "WHERE team_id = $1 ORDER BY created_at",
                  DB_ARGS(DB_TEXT(team_id)), ret, err);
}

int access_project(struct core *core, const struct token *token, const char *name,
                   struct project *ret, struct error *err)
{
    auto_db db = store_read(core->store);
    int found = project_find(db, name ? name : token->project_id, ret, err);
    if (found == 0 && !name)
        found = first_project_of(db, token->team_id, ret, err);
    if (found < 0 || (found > 0 && token_reaches(token, ret)))
        return MIN(found, 0);
    project_free(ret);
    /* The same answer whether or not it exists, except to one who may know. */
    if (token_is_admin(token))
        return fail_missing(err, "there is no project \"%.128s\"", name ? name : "");
    return fail(err, 403, "forbidden", "this token is not for the project \"%.128s\"",
                name ? name : token->project_id);
}

int access_list_projects(struct core *core, const struct token *token, struct db_rows *into,
                         struct error *err)
{
    const char *clauses = token_is_admin(token)              ? "ORDER BY name"
                          : text_equal(token->scope, "team") ? "WHERE team_id = $1 ORDER BY name"
                                                             : "WHERE id = $2";
    auto_db db = store_read(core->store);
    return db_list(db, &project_table, clauses,
                   DB_ARGS(DB_TEXT(token->team_id), DB_TEXT(token->project_id)), into, err);
}

static void add_segment(json_t *value, struct buf *token)
{
    auto_buf text = {0};
    json_append(value, &text);
    json_decref(value);
    base64url_encode(buf_bytes(&text), token);
    buf_add_text(token, ".");
}

static void make_secret(const struct token *token, struct buf *secret)
{
    json_int_t expires_at = token->expires_at ? token->expires_at : token->created_at + FOREVER_MS;
    add_segment(JSON("{ss ss}", "alg", "HS256", "typ", "JWT"), secret);
    add_segment(JSON("{ss ss ss ss sI sI}", "iss", "sandlot", "jti", token->id, "owner_id",
                     token->team_id, "project_id", token->project_id, "iat",
                     (json_int_t)(token->created_at / 1000), "exp", howmany(expires_at, 1000)),
                secret);
    uint8_t random[32];
    random_fill(random, sizeof random);
    base64url_encode(bytes_of(random, sizeof random), secret);
}

/* Clients take their project from the token, so even a wider one names one. */
static int find_home_project(struct db *db, const struct token_wish *wish, struct project *ret,
                             struct error *err)
{
    const char *name = wish->project ? wish->project : DEFAULT_PROJECT;
    struct team team;
    if (wish->team && team_get(db, wish->team, &team, err) < 0)
        return -1;
    int found =
        wish->team ? first_project_of(db, team.id, ret, err) : project_find(db, name, ret, err);
    if (found == 0 && wish->team)
        return fail_input(err, "the team \"%s\" needs a project first", team.name);
    return found == 0 ? fail_missing(err, "there is no project \"%.128s\"", name) : MIN(found, 0);
}

/* `ret` says which file of which node is to hold it, if any. */
static int issue(struct db *db, const struct token_wish *wish, struct token *ret,
                 struct buf *secret, struct error *err)
{
    ret->created_at = epoch_ms();
    TEXT_COPY(ret->kind, wish->kind);
    /* A metrics token names no project, so a release that does not know its kind gives it none. */
    auto_project project = {0};
    if (!token_is_for_metrics(ret) && find_home_project(db, wish, &project, err) < 0)
        return -1;
    ret->expires_at = wish->lifetime_ms ? ret->created_at + wish->lifetime_ms : 0;
    id_generate("tok_", ret->id);
    TEXT_COPY(ret->name, wish->name ? wish->name : "");
    bool is_for_server = token_is_admin(ret) || token_is_for_metrics(ret);
    TEXT_COPY(ret->scope, is_for_server ? "server" : wish->team ? "team" : "project");
    TEXT_COPY(ret->team_id, project.team_id);
    TEXT_COPY(ret->project_id, project.id);
    make_secret(ret, secret);
    TEXT_COPY(ret->digest, digest_of(buf_bytes(secret)).hex);
    return db_insert(db, &token_table, ret, err) < 0 ? -1 : db_commit(db, err);
}

int token_create(struct core *core, const struct token_wish *wish, struct token *ret,
                 struct buf *secret, struct error *err)
{
    *ret = (struct token){0};
    auto_db db = store_begin(core->store, err);
    return db ? issue(db, wish, ret, secret, err) : -1;
}

int token_revoke(struct core *core, const char *id, struct token *ret, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    int found = db ? db_get_by_key(db, &token_table, id, ret, err) : -1;
    if (found <= 0)
        return found < 0 ? -1 : fail_missing(err, "there is no token %.64s", id);
    if (*ret->file && text_equal(ret->node_id, core->node_id))
        return fail_input(err,
                          "that is the home's own; delete the file \"%s\" and restart the daemon",
                          ret->file);
    if (!ret->revoked_at)
        ret->revoked_at = epoch_ms();
    return db_update(db, &token_table, ret, err) < 0 ? -1 : db_commit(db, err);
}

/* The token that was in the file is revoked, so deleting the file rotates it. */
static int fill_token_file(struct core *core, const char *path, const char *kind, struct error *err)
{
    const char *file = strrchr(path, '/') + 1;
    auto_buf secret = {0};
    struct token token;
    if (file_read(path, 64 * KIB, &secret) == 0 && secret.len > 0) {
        int checked = access_check(core, text_trim(secret.data), &token, err);
        if (checked < 0 ? err->status >= 500
                        : text_equal(token.file, file) && text_equal(token.node_id, core->node_id))
            return checked;
    }

    token = (struct token){0};
    TEXT_COPY(token.file, file);
    TEXT_COPY(token.node_id, core->node_id);
    buf_clear(&secret);
    auto_db db = store_begin(core->store, err);
    if (!db ||
        db_run(
            db,
            "UPDATE tokens SET revoked_at = $1 WHERE file = $2 AND node_id = $3 AND revoked_at = 0",
            DB_ARGS(DB_INT(epoch_ms()), DB_TEXT(file), DB_TEXT(core->node_id)), err) < 0 ||
        issue(db, &(struct token_wish){.name = file, .kind = kind}, &token, &secret, err) < 0)
        return -1;
    buf_add_text(&secret, "\n");
    if (file_replace(path, buf_bytes(&secret), 0600) < 0)
        return fail_internal(err, "write %s: %m", path);
    return 0;
}

int access_bootstrap(struct core *core, struct error *err)
{
    const struct home *home = &core->host.home;
    if (projects_create_default(core, DEFAULT_PROJECT, err) < 0 ||
        fill_token_file(core, HOME_TOKEN(home), "write", err) < 0)
        return -1;
    return fill_token_file(core, HOME_ADMIN_TOKEN(home), "admin", err);
}
