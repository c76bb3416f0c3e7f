/* The dashboard's files, and signing in to it. */
#include "access/access.h"
#include "access/sign_ins.h"
#include "api/browser.h"
#include "api/fields.h"
#include "api/handlers.h"
#include "dashboard/files.h"
#include "http/reply.h"

int handle_dashboard_file(struct call *call, struct error *err)
{
    struct web_file file;
    if (browser_check_host(call, err) < 0)
        return -1;
    if (!web_file_find(call->params[0] ? call->params[0] : "index.html", &file))
        return fail_missing(err, "the dashboard has no such file");
    http_reply(call->conn, 200, file.type, web_file_headers, file.content);
    return 0;
}

int handle_dashboard_link(struct call *call, struct error *err)
{
    if (fields_decode(call->body, NULL, 0, err) < 0)
        return -1;
    if (call->is_signed_in)
        return fail(err, 403, "forbidden", "a sign-in cannot prolong itself with a link");
    struct sign_in link;
    if (sign_in_offer(call->core, &call->token, &link, err) < 0)
        return -1;
    /* No browser sends a fragment, so no proxy logs the code. */
    json_t *url = json_sprintf("%s/dashboard#code=%s", call->core->url, link.secret);
    return call_reply(call, JSON("{so sI}", "url", url, "expiresAt", (json_int_t)link.expires_at));
}

int handle_sign_in(struct call *call, struct error *err)
{
    const char *code = call_bearer(call, err);
    struct sign_in sign_in;
    if (!code || browser_check_origin(call, err) < 0 ||
        sign_in_redeem(call->core, code, &call->token, &sign_in, err) < 0)
        return -1;
    if (access_project(call->core, &call->token, NULL, &call->project, err) < 0 ||
        call_audit(call, "dashboard.signin", NULL, err) < 0) {
        sign_in_end(call->core, sign_in.secret, &(struct error){0});
        return -1;
    }
    return call_reply(call, JSON("{ss sI}", "secret", sign_in.secret, "expiresAt",
                                 (json_int_t)sign_in.expires_at));
}

int handle_sign_out(struct call *call, struct error *err)
{
    if (!call->is_signed_in)
        return fail_input(err, "that is a token, and not a sign-in");
    if (sign_in_end(call->core, call_bearer(call, err), err) < 0)
        return -1;
    call_audit_done(call, "dashboard.signout", NULL);
    return call_reply(call, json_object());
}
