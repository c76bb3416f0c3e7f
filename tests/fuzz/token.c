/* Tokens, sign-ins and sealed tickets: nothing but the real one may pass. */
#include "access/access.h"
#include "access/sign_ins.h"
#include "base/encoding.h"
#include "core/secrets.h"
#include "registry/challenge.h"
#include "support/fuzz.h"
#include "support/server.h"

#define OWNER "ses_1"

static struct sign_in signed_in;
static json_t *claims;
static char *ticket;

static void open_target(void)
{
    struct error err;
    struct token token;
    struct sign_in link;
    server_open();
    SUCCEEDS(access_check(&server, server_admin_secret.data, &token, &err), &err);
    SUCCEEDS(sign_in_offer(&server, &token, &link, &err), &err);
    SUCCEEDS(sign_in_redeem(&server, link.secret, &token, &signed_in, &err), &err);
    claims = JSON("{ss}", "token", token.id);
    secrets_seal(&server, OWNER, claims, &ticket);
}

/* The real ones are random, so an input has edits: a place, how much goes, and what comes. */
static void forge(const char *real, struct bytes *in, struct buf *ret)
{
    size_t len = strlen(real), from = fuzz_number(in, 2) % (len + 1);
    size_t gone = fuzz_choice(in, len - from + 1);
    buf_add(ret, real, from);
    buf_add_text(ret, fuzz_text(in));
    buf_add_text(ret, real + from + gone);
}

static void present(const char *real, struct bytes in)
{
    auto_buf forged = {0};
    auto_buf request = {0};
    forge(real, &in, &forged);
    buf_printf(&request, "GET /v2/sandboxes HTTP/1.1\r\nAuthorization: Bearer %s\r\n%s\r\n",
               forged.data, fuzz_text(&in));
    auto_fd peer = -1;
    auto_conn conn = http_conn_new(fuzz_socket(buf_bytes(&request), &peer), HTTP_REQUEST);
    if (http_read_head(conn, 0, &(struct error){0}) < 0)
        return;
    const char *given = http_header(conn, "authorization");
    const char *secret = given ? text_after(given, "Bearer ") : NULL;
    int status = server_answer(conn);
    if (!secret || !text_equal(secret, real))
        INVARIANT(status == 401 || (status == 403 && text_after(secret ?: "", SIGN_IN_PREFIX)));
    else
        INVARIANT(status != 401);
}

static void fuzz_bearer(struct bytes in)
{
    present(server_admin_secret.data, in);
}

static void fuzz_sign_in(struct bytes in)
{
    present(signed_in.secret, in);
}

static void fuzz_ticket(struct bytes in)
{
    struct error err;
    auto_buf forged = {0};
    auto_buf real_bytes = {0};
    auto_buf forged_bytes = {0};
    forge(ticket, &in, &forged);
    const char *owner = fuzz_text(&in);
    auto_json *opened = secrets_open(&server, owner, forged.data, &err);
    INVARIANT(base64_decode(bytes_of_text(ticket), &real_bytes));
    bool is_real = text_equal(owner, OWNER) && base64_decode(buf_bytes(&forged), &forged_bytes) &&
                   bytes_equal(buf_bytes(&real_bytes), buf_bytes(&forged_bytes));
    INVARIANT(is_real ? json_equal(opened, claims) : json_object_size(opened) == 0);
}

static void fuzz_encodings(struct bytes in)
{
    auto_buf encoded = {0};
    auto_buf decoded = {0};
    base64_decode(in, &decoded);
    buf_clear(&decoded);
    base64_encode(in, &encoded);
    INVARIANT(base64_decode(buf_bytes(&encoded), &decoded) && bytes_equal(buf_bytes(&decoded), in));
    char *text = fuzz_text(&in);
    buf_clear(&encoded);
    percent_encode(text, &encoded);
    INVARIANT(!*text || (percent_decode(encoded.data) && text_equal(encoded.data, text)));
    percent_decode(text);
}

/* A registry's demand for a token. */
static void fuzz_challenge(struct bytes in)
{
    const char *header = fuzz_text(&in);
    auto_bearer_challenge challenge = {0};
    if (bearer_challenge_find(header, &challenge))
        INVARIANT(strcasestr(header, "bearer") &&
                  challenge.realm.len + challenge.service.len + challenge.scope.len <
                      strlen(header));
}

FUZZ_TARGET("token", open_target, fuzz_bearer, fuzz_sign_in, fuzz_ticket, fuzz_encodings,
            fuzz_challenge)
