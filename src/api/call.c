#include "api/call.h"

#include "base/text.h"
#include "core/sessions.h"
#include "http/reply.h"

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

void call_reply_error(struct http_conn *conn, const struct error *err, json_t *details)
{
    json_t *error = JSON("{ss ss}", "code", err->code, "message", err->message);
    if (details)
        json_object_update_new(error, details);
    const char *extra = err->status == 429   ? "Retry-After: 5\r\n"
                        : err->status == 401 ? "WWW-Authenticate: Bearer\r\n"
                                             : "";
    reply_json(conn, err->status, extra, JSON("{so}", "error", error));
}

const char *call_query(const struct call *call, const char *name)
{
    return json_string_value(json_object_get(call->query, name));
}

int call_query_flag(const struct call *call, const char *name, bool *ret, struct error *err)
{
    const char *value = call_query(call, name);
    *ret = value && text_equal(value, "true");
    if (value && !*ret && !text_equal(value, "false"))
        return fail_input(err, "%s must be true or false", name);
    return 0;
}

int call_check_project(const struct call *call, const char *project, struct error *err)
{
    if (!project || text_equal(project, call->project.id) ||
        text_equal(project, call->project.name))
        return 0;
    return fail(err, 403, "forbidden", "this token is for the project \"%s\" (%s), not \"%.128s\"",
                call->project.name, call->project.id, project);
}

int call_session(const struct call *call, struct session *ret, struct error *err)
{
    return session_get(call->core, call->project.id, call->params[0], ret, err);
}
