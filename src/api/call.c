#include "api/call.h"

#include <inttypes.h>
#include <strings.h>

#include "access/access.h"
#include "access/audit.h"
#include "base/log.h"
#include "base/text.h"
#include "http/reply.h"
#include "metrics/counters.h"
#include "sandbox/firewall_sync.h"

#define RETRY_AFTER_S 5
#define FILLER_WRITE_MS 10000

static void reply_json(struct http_conn *conn, int status, const char *extra, json_t *value)
{
    auto_buf text = {0};
    json_append(value, &text);
    json_decref(value);
    http_reply(conn, status, "application/json", extra, buf_bytes(&text));
}

int call_reply(struct call *call, json_t *value)
{
    reply_json(call->conn, 200, "", value);
    return 0;
}

void call_reply_when_ready(struct call *call, call_poller *poller, void *context)
{
    struct http_conn *conn = call->conn;
    auto_json *reply = NULL;
    int ready;
    http_stream_begin(conn, "application/json");
    do {
        http_stream_add(conn, bytes_of_text(" "));
        if (http_flush(conn, deadline_in(FILLER_WRITE_MS)) < 0)
            return;
    } while ((ready = poller(context, &reply)) == 0);
    /* It is too late for an error status. A client asks again if the body breaks off. */
    if (ready < 0) {
        conn->keep_alive = false;
        return;
    }
    auto_buf text = {0};
    json_append(reply, &text);
    http_stream_add(conn, buf_bytes(&text));
    http_stream_end(conn);
}

void call_reply_error(const struct call *call, const struct error *err, json_t *details)
{
    json_t *error = JSON("{ss ss}", "code", err->code, "message", err->message);
    if (details)
        json_object_update_new(error, details);
    count_denial(err);
    /* Some requests are refused before they reach the router. */
    http_name_request(call->conn);
    auto_buf extra = {0};
    if (err->status == 429 || err->status == 503)
        buf_printf(&extra, "Retry-After: %" PRId64 "\r\n",
                   call->retry_after_s ? call->retry_after_s : RETRY_AFTER_S);
    if (err->status == 401)
        buf_add_text(&extra, "WWW-Authenticate: Bearer\r\n");
    reply_json(call->conn, err->status, buf_text(&extra), JSON("{so}", "error", error));
}

const char *call_bearer(const struct call *call, struct error *err)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_header(call->conn, "authorization");
    if (header && strncasecmp(header, scheme, strlen(scheme)) == 0)
        return header + strlen(scheme);
    error_set(err, 401, "forbidden", "the request needs an Authorization: Bearer header");
    return NULL;
}

const char *call_query(const struct call *call, const char *name)
{
    return json_string_value(json_object_get(call->query, name));
}

int call_query_flag(const struct call *call, const char *name, bool *ret, struct error *err)
{
    const char *value = call_query(call, name);
    if (value && !text_equal(value, "true") && !text_equal(value, "false"))
        return fail_input(err, "%s must be true or false", name);
    if (value)
        *ret = text_equal(value, "true");
    return 0;
}

int call_query_int(const struct call *call, const char *name, int64_t min, int64_t max,
                   int64_t *ret, struct error *err)
{
    const char *value = call_query(call, name);
    if (value && !text_to_int(value, min, max, ret))
        return fail_input(err, "%s must be an integer from %" PRId64 " to %" PRId64, name, min,
                          max);
    return 0;
}

bool call_names_project(const struct call *call)
{
    return call_query(call, "project") || call_query(call, "projectId");
}

bool call_covers(const struct call *call, const struct project *project)
{
    return !call_names_project(call) || text_equal(project->id, call->project.id);
}

json_t *call_covered_ids(const struct call *call, struct error *err)
{
    auto_rows projects = {0};
    if (access_list_projects(call->core, &call->token, &projects, err) < 0)
        return NULL;
    json_t *ids = json_object();
    for (size_t i = 0; i < projects.count; i++) {
        const struct project *project = db_rows_at(&projects, i);
        if (call_covers(call, project))
            json_object_set_new(ids, project->id, json_true());
    }
    return ids;
}

int call_require_write(const struct call *call, struct error *err)
{
    return token_may_write(&call->token) ? 0
                                         : fail(err, 403, "forbidden", "this token is read-only");
}

int call_audit(const struct call *call, const char *action, json_t *details, struct error *err)
{
    json_t *event = JSON("{ss}", "action", action);
    if (call->is_signed_in)
        json_put_text(event, "via", "dashboard");
    if (*call->session.id) {
        json_put_text(event, "sandbox", call->session.sandbox_name);
        json_put_text(event, "session", call->session.id);
    }
    if (details)
        json_object_update_new(event, details);
    return audit_append(call->core, &call->token, &call->project, event, err);
}

void call_audit_done(const struct call *call, const char *action, json_t *details)
{
    struct error err;
    if (call_audit(call, action, details, &err) < 0)
        log_line("%s by %s is not in the audit log: %s", action, call->token.id, err.message);
}

int call_audit_synced(const struct call *call, const char *action, json_t *details, int result,
                      const struct error *err)
{
    if (result == 0 || text_equal(err->code, FIREWALL_SYNC_ERROR))
        call_audit_done(call, action, details);
    else
        json_decref(details);
    return result;
}
