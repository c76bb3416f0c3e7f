/*
 * Terminals. A browser's WebSocket cannot send a header, so a ticket in the URL stands in for the
 * token. It is sealed under the home's key, for one session and one minute, and is stored nowhere.
 */
#include "access/access.h"
#include "api/fields.h"
#include "api/forward.h"
#include "api/handlers.h"
#include "api/terminal.h"
#include "base/text.h"
#include "core/secrets.h"
#include "http/envelope.h"
#include "http/request.h"
#include "sandbox/sessions.h"

#define TICKET_MS 60000
#define TICKET_OWNER(session_id) PATH("terminal %s", session_id)

/* Between base64 and its form for URLs. */
static void translate(char *text, const char from[2], const char to[2])
{
    for (; *text; text++)
        if (*text == from[0] || *text == from[1])
            *text = to[*text == from[1]];
}

static json_t *url_for(const struct call *call, struct error *err)
{
    const char *scheme = http_client_uses_tls(call->conn) ? "https" : "http";
    const char *host = http_header(call->conn, "host");
    struct url url;
    if (url_parse(call_has_public_url(call) ? call_server_url(call)
                                            : PATH("%s://%s", scheme, host ? host : ""),
                  &url, err) < 0) {
        error_prefix(err, "the Host header");
        return NULL;
    }
    return json_sprintf("%s://%s/sandlot/v1/terminals/%s", url.secure ? "wss" : "ws", url.authority,
                        call->session.id);
}

int handle_terminal_ticket(struct call *call, struct error *err)
{
    if (fields_decode(call->body, NULL, 0, err) < 0)
        return -1;
    /* Here a client can still be told to resume; on the socket it cannot. */
    auto_json *status =
        keeper_call(call->core, call->session.id, JSON("{ss}", "op", "status"), err);
    json_t *url = status ? url_for(call, err) : NULL;
    if (!url)
        return -1;
    auto_json *claims = JSON("{ss sb sI}", "token", call->token.id, "signedIn", call->is_signed_in,
                             "expiresAt", (json_int_t)epoch_ms() + TICKET_MS);
    auto_free char *ticket = NULL;
    secrets_seal(call->core, TICKET_OWNER(call->session.id), claims, &ticket);
    translate(ticket, "+/", "-_");
    ticket[strcspn(ticket, "=")] = '\0';
    return call_reply(call, JSON("{so ss}", "url", url, "token", ticket));
}

static int redeem(struct call *call, struct error *err)
{
    const char *given = call_query(call, "token");
    auto_free char *ticket = must(strdup(given ? given : ""));
    translate(ticket, "-_", "+/");
    auto_json *claims = secrets_open(call->core, TICKET_OWNER(call->params[0]), ticket, err);
    if (json_int_at(claims, "expiresAt") < epoch_ms())
        return fail(err, 401, "forbidden", "the terminal's token has expired, or is not for it");
    call->is_signed_in = json_bool_at(claims, "signedIn");
    if (access_recheck(call->core, json_text_at(claims, "token"), &call->token, err) < 0 ||
        session_get(call->core, call->params[0], &call->session, err) < 0)
        return -1;
    return access_project(call->core, &call->token, call->session.project_id, &call->project, err);
}

int handle_terminal_connect(struct call *call, struct error *err)
{
    if (redeem(call, err) < 0 || forward_check_owner(call->core, &call->session, err) < 0)
        return -1;
    if (call->session.stopped_at)
        return link_fail_stopped(err);
    auto_websocket socket = websocket_accept(call->conn, err);
    if (!socket)
        return -1;
    terminal_serve(call, socket);
    return 0;
}
