#include "core/access.h"

#include "base/encoding.h"
#include "base/text.h"

/* Clients ask Vercel to refresh a token that is about to expire. */
#define LIFETIME_MS (INT64_C(100) * 365 * 86400000)

int access_check(struct core *core, const char *secret, struct project *ret, struct error *err)
{
    struct digest digest = digest_of(bytes_of_text(secret));
    struct token token;
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &token_table, digest.hex, &token, err);
    if (found > 0 && token.expires_at <= epoch_ms())
        return fail(err, 401, "forbidden", "the token has expired");
    if (found > 0)
        found = db_get_by_key(db, &project_table, token.project_id, ret, err);
    if (found == 0)
        return fail(err, 401, "forbidden", "the token is not valid; `sandlot env` prints one");
    return found < 0 ? -1 : 0;
}

static void add_segment(json_t *value, struct buf *token)
{
    auto_buf text = {0};
    json_append(value, &text);
    json_decref(value);
    base64url_encode(buf_bytes(&text), token);
    buf_add_text(token, ".");
}

static int issue(struct db *db, const struct project *project, struct buf *secret,
                 struct error *err)
{
    struct token token = {.created_at = epoch_ms()};
    token.expires_at = token.created_at + LIFETIME_MS;
    id_generate("tok_", token.id);
    TEXT_COPY(token.project_id, project->id);

    add_segment(JSON("{ss ss}", "alg", "HS256", "typ", "JWT"), secret);
    add_segment(JSON("{ss ss ss ss sI sI}", "iss", "sandlot", "jti", token.id, "owner_id",
                     project->team_id, "project_id", project->id, "iat",
                     (json_int_t)(token.created_at / 1000), "exp",
                     (json_int_t)(token.expires_at / 1000)),
                secret);
    uint8_t random[32];
    random_fill(random, sizeof random);
    base64url_encode(bytes_of(random, sizeof random), secret);
    TEXT_COPY(token.digest, digest_of(buf_bytes(secret)).hex);
    return db_insert(db, &token_table, &token, err);
}

static int first_project(struct db *db, struct project *ret, struct error *err)
{
    int found = db_get(db, &project_table, "ORDER BY created_at", DB_NO_ARGS, ret, err);
    if (found != 0)
        return found;
    *ret = (struct project){.name = "default", .created_at = epoch_ms()};
    id_generate("prj_", ret->id);
    id_generate("team_", ret->team_id);
    return db_insert(db, &project_table, ret, err);
}

int access_bootstrap(struct core *core, struct error *err)
{
    const char *path = HOME_TOKEN(&core->host.home);
    auto_buf secret = {0};
    struct project project;
    if (file_read(path, 64 * KIB, &secret) == 0 &&
        access_check(core, text_trim(secret.data), &project, err) == 0)
        return 0;

    buf_clear(&secret);
    auto_db db = store_begin(core->store, err);
    /* The token that was in the file is replaced, so deleting the file rotates it. */
    if (!db || first_project(db, &project, err) < 0 ||
        db_run(db, "DELETE FROM tokens", DB_NO_ARGS, err) < 0 ||
        issue(db, &project, &secret, err) < 0 || db_commit(db, err) < 0)
        return -1;
    buf_add_text(&secret, "\n");
    if (file_replace(path, buf_bytes(&secret), 0600) < 0)
        return fail_internal(err, "write %s: %m", path);
    return 0;
}
