#include "api/router.h"

#include <strings.h>

#include "api/handlers.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"
#include "core/access.h"
#include "http/reply.h"

#define BODY_MAX (4 * MIB)
#define BODY_MS 30000
#define SEGMENTS_MAX 12

#define SANDBOXES "/v2/sandboxes"
#define SESSION SANDBOXES "/sessions/*"

struct route {
    llhttp_method_t method;
    const char *pattern;
    call_handler *handle;
};

static const struct route routes[] = {
    {HTTP_POST, SANDBOXES, handle_sandbox_create},
    {HTTP_POST, "/v3/sandboxes", handle_sandbox_create},
    {HTTP_POST, "/v4/sandboxes", handle_sandbox_create},
    {HTTP_GET, SANDBOXES, handle_sandbox_list},
    {HTTP_GET, SESSION, handle_session_get},
    {HTTP_POST, SESSION "/stop", handle_session_stop},
    {HTTP_POST, SESSION "/extend-timeout", handle_session_extend},
    {HTTP_POST, SESSION "/cmd", handle_command_start},
    {HTTP_GET, SESSION "/cmd/*", handle_command_get},
    {HTTP_GET, SESSION "/cmd/*/logs", handle_command_logs},
    {HTTP_POST, SESSION "/cmd/*/kill", handle_command_kill},
    {HTTP_POST, SESSION "/cmd/*/stdin", handle_command_stdin},
    {HTTP_GET, SANDBOXES "/*", handle_sandbox_get},
    {HTTP_DELETE, SANDBOXES "/*", handle_sandbox_delete},
    {HTTP_GET, "/sandlot/v1/status", handle_server_status},
};

static int authenticate(struct call *call, struct error *err)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_header(call->conn, "authorization");
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return fail(err, 401, "forbidden", "the request needs an Authorization: Bearer header");
    return access_check(call->core, header + strlen(scheme), &call->project, err);
}

static int parse_query(char *text, json_t *into, struct error *err)
{
    for (char *value; (value = strsep(&text, "&"));) {
        for (char *plus = value; (plus = strchr(plus, '+'));)
            *plus = ' ';
        char *name = strsep(&value, "=");
        if (!percent_decode(name) || (value && !percent_decode(value)) ||
            json_object_set_new(into, name, json_string(value ? value : "")) < 0)
            return fail_input(err, "the query is not percent-encoded UTF-8");
    }
    return 0;
}

/* `segments` ends with NULL. */
static bool matches(const char *pattern, char *const *segments, const char **ret_params)
{
    for (; *pattern == '/' && *segments; segments++) {
        size_t len = strcspn(++pattern, "/");
        if (*pattern == '*' && **segments)
            *ret_params++ = *segments;
        else if (strncmp(pattern, *segments, len) != 0 || (*segments)[len])
            return false;
        pattern += len;
    }
    return !*pattern && !*segments;
}

/* Cuts up `path`, in which call->params then lie. */
static const struct route *find_route(struct call *call, char *path, struct error *err)
{
    char *segments[SEGMENTS_MAX + 1] = {0};
    bool valid = !*strsep(&path, "/");
    for (size_t i = 0; valid && path && i < SEGMENTS_MAX; i++)
        valid = percent_decode(segments[i] = strsep(&path, "/"));
    /* Older clients put /api in front. */
    char *const *rest = segments + (segments[0] && text_equal(segments[0], "api"));

    bool path_exists = false;
    for (size_t i = 0; valid && i < ARRAY_LEN(routes); i++) {
        if (!matches(routes[i].pattern, rest, call->params))
            continue;
        if (routes[i].method == call->conn->parser.method)
            return &routes[i];
        path_exists = true;
    }
    const char *target = buf_text(&call->conn->target);
    error_set(err, path_exists ? 405 : 404, "no_such_route",
              "this release of Sandlot has no route %s %.*s",
              llhttp_method_name(call->conn->parser.method), (int)MIN(strcspn(target, "?"), 200),
              target);
    return NULL;
}

static int read_json_body(struct call *call, struct error *err)
{
    struct http_conn *conn = call->conn;
    http_continue(conn);
    if (http_read_body(conn, BODY_MAX, deadline_in(BODY_MS), err) < 0)
        return -1;
    json_error_t problem;
    call->body = conn->body.len == 0 ? json_object()
                                     : json_loadb(conn->body.data, conn->body.len,
                                                  JSON_REJECT_DUPLICATES, &problem);
    buf_free(&conn->body);
    if (!call->body && json_error_code(&problem) == json_error_null_character)
        return fail_input(err, "a string in the body holds a NUL character");
    if (!call->body)
        return fail_input(err, "malformed JSON at byte %d: %s", problem.position, problem.text);
    return json_is_object(call->body) ? 0 : fail_input(err, "the body must be a JSON object");
}

static int dispatch(struct call *call, struct error *err)
{
    auto_free char *target = must(strdup(buf_text(&call->conn->target)));
    char *query = target;
    char *path = strsep(&query, "?");
    if (authenticate(call, err) < 0)
        return -1;
    const struct route *route = find_route(call, path, err);
    if (!route || parse_query(query, call->query, err) < 0 ||
        call_check_project(call, call_query(call, "project"), err) < 0 ||
        call_check_project(call, call_query(call, "projectId"), err) < 0 ||
        read_json_body(call, err) < 0)
        return -1;
    return route->handle(call, err);
}

void router_serve(struct core *core, struct http_conn *conn)
{
    struct call call = {.core = core, .conn = conn, .query = json_object()};
    struct error err;
    if (dispatch(&call, &err) < 0) {
        if (err.status == 500)
            log_line("%s", err.message);
        call_reply_error(conn, &err, NULL);
    }
    json_decref(call.query);
    json_decref(call.body);
}
