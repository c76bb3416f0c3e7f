#include "registry/auth.h"

#include <ctype.h>
#include <strings.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"
#include "registry/challenge.h"

#define ANSWER_MAX MIB
#define TOKEN_MAX (24 * KIB)

static bool has_scheme(const char *header, const char *scheme)
{
    size_t len = strlen(scheme);
    return strncasecmp(header, scheme, len) == 0 && (!header[len] || header[len] == ' ');
}

static void add_own_authorization(const json_t *credentials, struct buf *out)
{
    const char *username = json_text_at(credentials, "username");
    if (!*username) {
        buf_add_text(out, json_text_at(credentials, "authorization"));
        return;
    }
    auto_buf pair = {0};
    buf_printf(&pair, "%s:%s", username, json_text_at(credentials, "password"));
    buf_add_text(out, "Basic ");
    base64_encode(buf_bytes(&pair), out);
}

/* A mirror may know the repository by another name. No more than a pull is ever asked for. */
static void add_scopes(const char *repository, const char *suggested, const char *separator,
                       struct buf *out)
{
    const char *own = PATH("repository:%s:pull", repository);
    buf_add_text(out, "scope=");
    percent_encode(own, out);
    auto_free char *copy = must(strdup(suggested));
    for (char *rest = copy, *scope; (scope = strsep(&rest, " "));) {
        const char *name = text_after(scope, "repository:"),
                   *end = name ? strrchr(name, ':') : NULL;
        auto_buf pull = {0};
        if (end)
            buf_printf(&pull, "%.*s:pull", (int)(end - scope), scope);
        if (!end || text_equal(pull.data, own))
            continue;
        buf_add_text(out, separator);
        percent_encode(pull.data, out);
    }
}

static void add_query(const char *repository, const struct bearer_challenge *bearer,
                      const char *refresh_token, struct buf *out)
{
    /* OAuth's form has one list, where a query repeats the parameter. */
    add_scopes(repository, buf_text(&bearer->scope), *refresh_token ? "%20" : "&scope=", out);
    if (bearer->service.len > 0) {
        buf_add_text(out, "&service=");
        percent_encode(bearer->service.data, out);
    }
    if (*refresh_token) {
        buf_add_text(out, "&client_id=sandlot&grant_type=refresh_token&refresh_token=");
        percent_encode(refresh_token, out);
    }
}

static int take_token(struct bytes body, struct buf *authorization, struct error *err)
{
    auto_json *answer = json_parse_object(body);
    const char *token = json_text_at(answer, "token");
    if (!*token)
        token = json_text_at(answer, "access_token");
    size_t len = 0;
    while (isgraph((unsigned char)token[len]))
        len++;
    if (len == 0 || token[len] || len > TOKEN_MAX)
        return fail_pull(err, "the token server's answer holds no usable token");
    buf_printf(authorization, "Bearer %s", token);
    return 0;
}

static int fetch_token(const struct transport *transport, const struct challenge *challenge,
                       const struct bearer_challenge *bearer, const json_t *credentials,
                       const char *own, struct buf *authorization, struct error *err)
{
    auto_location location = {0};
    if (bearer->realm.len == 0)
        return fail_pull(err, "the registry wants a token, but does not say from where");
    if (location_parse(challenge->from, bearer->realm.data, transport->allows_plain, &location,
                       err) < 0)
        return -1;

    const char *refresh_token = json_text_at(credentials, "identityToken");
    auto_buf query = {0};
    add_query(challenge->repository, bearer, refresh_token, &query);
    if (!*refresh_token)
        buf_printf(&location.path, "%c%s", strchr(location.path.data, '?') ? '&' : '?', query.data);
    struct asking request = {own, "", *refresh_token ? query.data : NULL};
    auto_conn conn = transport_ask(transport, &location, &request, err);
    if (!conn)
        return -1;
    if (conn->parser.status_code != 200)
        return transport_fail(conn, &location.origin, err);
    if (transport_read_body(conn, ANSWER_MAX, err) < 0)
        return -1;
    return take_token(buf_bytes(&conn->body), authorization, err);
}

int auth_answer(const struct transport *transport, const struct challenge *challenge,
                const json_t *credentials, struct buf *authorization, struct error *err)
{
    auto_buf own = {0};
    add_own_authorization(credentials, &own);
    buf_clear(authorization);
    auto_bearer_challenge bearer = {0};
    if (bearer_challenge_find(challenge->header, &bearer) && !has_scheme(buf_text(&own), "Bearer"))
        return fetch_token(transport, challenge, &bearer, credentials, buf_text(&own),
                           authorization, err);
    buf_add_text(authorization, buf_text(&own));
    return 0;
}
