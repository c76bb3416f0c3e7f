#include "access/sign_ins.h"

#include "access/access.h"
#include "access/grants.h"
#include "base/text.h"

#define LINK_MS (INT64_C(5) * 60000)
#define SIGN_IN_MS (INT64_C(12) * 3600000)

/* A link or a sign-in. */
struct grant {
    struct grant *next;
    struct digest digest;
    char token_id[ID_SIZE];
    int64_t expires_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct grant *grants; /* the newest first */

static void remove_at(struct grant **link)
{
    struct grant *grant = *link;
    *link = grant->next;
    free(grant);
}

static void make_room_locked(const char *token_id)
{
    int64_t now = epoch_ms();
    int count = 0;
    for (struct grant **link = &grants; *link;) {
        if ((*link)->expires_at <= now ||
            (text_equal((*link)->token_id, token_id) && ++count >= GRANTS_PER_TOKEN))
            remove_at(link);
        else
            link = &(*link)->next;
    }
}

static int issue(const struct core *core, const char *prefix, const char *token_id,
                 int64_t lifetime_ms, struct sign_in *ret, struct error *err)
{
    ret->expires_at = epoch_ms() + lifetime_ms;
    id_generate(prefix, ret->secret);
    if (in_cluster(core))
        return grants_add(core, prefix, ret, token_id, err);
    struct grant *grant = NEW(struct grant);
    HOLD(&lock);
    make_room_locked(token_id);
    *grant = (struct grant){grants, digest_of(bytes_of_text(ret->secret)),
                            .expires_at = ret->expires_at};
    TEXT_COPY(grant->token_id, token_id);
    grants = grant;
    return 0;
}

/* Returns 0 if there is none. */
static int find(const struct core *core, const char *prefix, const char *secret, bool spends,
                char ret_token_id[ID_SIZE], struct error *err)
{
    if (in_cluster(core))
        return grants_find(core, prefix, secret, spends, ret_token_id, err);
    struct digest digest = digest_of(bytes_of_text(secret));
    HOLD(&lock);
    struct grant **link = &grants;
    while (*link && !text_equal((*link)->digest.hex, digest.hex))
        link = &(*link)->next;
    if (!*link || !text_after(secret, prefix) || (*link)->expires_at <= epoch_ms())
        return 0;
    text_copy(ret_token_id, ID_SIZE, (*link)->token_id);
    if (spends)
        remove_at(link);
    return 1;
}

int sign_in_offer(const struct core *core, const struct token *token, struct sign_in *ret,
                  struct error *err)
{
    return issue(core, SIGN_IN_CODE_PREFIX, token->id, LINK_MS, ret, err);
}

int sign_in_redeem(struct core *core, const char *code, struct token *ret_token,
                   struct sign_in *ret, struct error *err)
{
    char token_id[ID_SIZE];
    int found = find(core, SIGN_IN_CODE_PREFIX, code, true, token_id, err);
    if (found == 0)
        return fail(err, 401, "forbidden",
                    "the link was used already, or has expired; `sandlot dashboard` makes another");
    if (found < 0 || access_recheck(core, token_id, ret_token, err) < 0)
        return -1;
    return issue(core, SIGN_IN_PREFIX, token_id, SIGN_IN_MS, ret, err);
}

int sign_in_check(struct core *core, const char *secret, struct token *ret, struct error *err)
{
    char token_id[ID_SIZE];
    int found = find(core, SIGN_IN_PREFIX, secret, false, token_id, err);
    if (found == 0)
        return fail(err, 401, "forbidden", "the sign-in has ended; run `sandlot dashboard` again");
    return found < 0 ? -1 : access_recheck(core, token_id, ret, err);
}

int sign_in_end(const struct core *core, const char *secret, struct error *err)
{
    return find(core, SIGN_IN_PREFIX, secret, true, (char[ID_SIZE]){0}, err) < 0 ? -1 : 0;
}
