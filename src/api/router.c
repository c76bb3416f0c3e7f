#include "api/router.h"

#include "access/access.h"
#include "access/sign_ins.h"
#include "api/body.h"
#include "api/browser.h"
#include "api/forward.h"
#include "api/routes.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"
#include "capacity/quotas.h"
#include "http/envelope.h"
#include "http/reply.h"
#include "metrics/counters.h"
#include "sandbox/sessions.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

static int authenticate(struct call *call, struct error *err)
{
    const char *secret = call_bearer(call, err);
    if (!secret)
        return -1;
    call->is_signed_in = text_after(secret, SIGN_IN_PREFIX);
    if (!call->is_signed_in)
        return access_check(call->core, secret, &call->token, err);
    if (browser_check_origin(call, err) < 0)
        return -1;
    return sign_in_check(call->core, secret, &call->token, err);
}

static bool is_listed(const char *list, const char *name)
{
    for (size_t len; list && *list; list += len + 1) {
        len = strcspn(list, " ");
        if (len == strlen(name) && strncmp(list, name, len) == 0)
            return true;
    }
    return false;
}

static int parse_query(char *text, const struct route *route, json_t *into, struct error *err)
{
    for (char *value; (value = strsep(&text, "&"));) {
        for (char *plus = value; (plus = strchr(plus, '+'));)
            *plus = ' ';
        char *name = strsep(&value, "=");
        if (!percent_decode(name) || (value && !percent_decode(value)))
            return fail_input(err, "the query is not percent-encoded UTF-8");
        /* A project's name is unique on a server, so its team adds nothing. */
        if (!*name || text_after(name, "__") || is_listed("teamId slug ", name))
            continue;
        if (!is_listed("project projectId ", name) && !is_listed(route->parameters, name))
            return fail_input(err, "unknown query parameter \"%.64s\"", name);
        if (json_object_get(into, name))
            return fail_input(err, "the query has %s twice", name);
        if (json_object_set_new(into, name, json_string(value ? value : "")) < 0)
            return fail_input(err, "the query is not percent-encoded UTF-8");
    }
    return 0;
}

static int read_json_body(struct call *call, struct error *err)
{
    const struct token *token = &call->token;
    call->body_share.holder = token_is_admin(token)              ? "admin"
                              : text_equal(token->scope, "team") ? token->team_id
                                                                 : token->project_id;
    return (call->body = body_read_json(call->conn, &call->body_share, err)) ? 0 : -1;
}

/* Every project that the request names must be the same one, and within the token's reach. */
static int find_named_project(struct call *call, struct error *err)
{
    const char *names[] = {call_query(call, "projectId"), call_query(call, "project"),
                           json_string_value(json_object_get(call->body, "projectId"))};
    const struct project *project = &call->project;
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (!names[i])
            continue;
        if (!*project->id &&
            access_project(call->core, &call->token, names[i], &call->project, err) < 0)
            return -1;
        if (!text_equal(names[i], project->id) && !text_equal(names[i], project->name))
            return fail_input(err, "the request names two projects");
    }
    return 0;
}

/* Makes the owner of what a route names the call's project. Returns 0 if it is out of reach. */
static int enter_project(struct call *call, const char *project_id, struct error *err)
{
    if (!*call->project.id &&
        access_project(call->core, &call->token, project_id, &call->project, err) < 0 &&
        err->status >= 500)
        return -1;
    if (text_equal(call->project.id, project_id) && token_reaches(&call->token, &call->project))
        return 1;
    project_free(&call->project);
    return 0;
}

/* To one who may not reach it, a session does not exist. */
static int find_session(struct call *call, struct error *err)
{
    if (session_get(call->core, call->params[0], &call->session, err) < 0)
        return -1;
    int reached = enter_project(call, call->session.project_id, err);
    if (reached != 0)
        return MIN(reached, 0);
    session_free(&call->session);
    return fail_missing(err, "there is no session %.64s", call->params[0]);
}

/* Nor does a snapshot. */
static int find_snapshot(struct call *call, struct error *err)
{
    auto_db db = store_read(call->core->store);
    int found = db_get_by_key(db, &snapshot_table, call->params[0], &call->snapshot, err);
    db_release(&db);
    if (found > 0)
        found = enter_project(call, call->snapshot.project_id, err);
    return found == 0 ? fail_missing(err, "there is no snapshot %.64s", call->params[0])
                      : MIN(found, 0);
}

static int check_rights(struct call *call, const struct route *route, struct error *err)
{
    if (token_is_for_metrics(&call->token) && route->need != NEEDS_METRICS)
        return fail(err, 403, "forbidden", "this token is only for /metrics");
    if (route->need == NEEDS_METRICS)
        return token_is_for_metrics(&call->token) || token_is_admin(&call->token)
                   ? read_json_body(call, err)
                   : fail(err, 403, "forbidden", "this needs a metrics or admin token");
    if (route->need == NEEDS_ADMIN && !token_is_admin(&call->token))
        return fail(err, 403, "forbidden", "this needs an admin token");
    if ((route->need == NEEDS_WRITE && call_require_write(call, err) < 0) ||
        (!route->streams_body && read_json_body(call, err) < 0) ||
        find_named_project(call, err) < 0 ||
        (text_after(route->pattern, ROUTE_SESSION) && find_session(call, err) < 0) ||
        (strstr(route->pattern, ROUTE_SNAPSHOT) && find_snapshot(call, err) < 0))
        return -1;
    return *call->project.id ? 0
                             : access_project(call->core, &call->token, NULL, &call->project, err);
}

/* A refused request is charged to the token's own project, and is logged there. */
static int authorize(struct call *call, const struct route *route, struct error *err)
{
    int allowed = check_rights(call, route, err);
    struct error ignored;
    if (allowed < 0 && access_project(call->core, &call->token, NULL, &call->project, &ignored) < 0)
        project_free(&call->project);
    /* An operator must be able to reach a project that is being flooded. */
    if (!token_is_admin(&call->token) && !call_is_charged(call) &&
        quota_take_request(call->core, &call->project, &call->retry_after_s, err) < 0)
        return -1;
    return allowed;
}

static void audit_refusal(struct call *call, const struct route *route)
{
    json_t *target = json_sprintf("%s %s", llhttp_method_name(route->method), route->pattern);
    call_audit_done(call, "refused", JSON("{so}", "target", target));
}

/* For a caller who has passed all checks. */
static int handle(struct call *call, const struct route *route, struct error *err)
{
    int passed = forward_by_sandbox(call, route, err);
    if (passed != 0)
        return MIN(passed, 0);
    return forward_check_owner(call->core, &call->session, err) < 0 ? -1 : route->handle(call, err);
}

static int dispatch(struct call *call, char *target, const struct route **ret_route,
                    struct error *err)
{
    *ret_route = NULL;
    if (browser_redirect(call, target))
        return 0;
    struct error no_route;
    const struct route *route = *ret_route =
        route_find(call->conn->parser.method, strsep(&target, "?"), call->params, &no_route);
    bool is_open = route && route->need == NEEDS_NOTHING;
    int passed = route ? forward_by_session(call, route, err) : 0;
    if (passed > 0)
        return 0;
    if (passed == 0 && !is_open && authenticate(call, err) < 0)
        return -1;
    if (!route) {
        *err = no_route;
        return -1;
    }
    if (passed == 0 && parse_query(target, route, call->query, err) == 0 &&
        (is_open || authorize(call, route, err) == 0) && handle(call, route, err) == 0)
        return 0;
    if (err->status == 403 && !is_open)
        audit_refusal(call, route);
    if (route->streams_body && err->status != 408 && !http_awaits_leave(call->conn))
        body_discard(call->conn);
    return -1;
}

/* Only names fill the wildcards, since a caller may put a token where its id belongs. */
static void put_path(json_t *fields, const struct call *call, const struct route *route)
{
    auto_buf path = {0};
    const char *const *param = call->params;
    for (const char *c = route->pattern; *c; c++) {
        const char *name = *c == '*' ? *param++ : NULL;
        if (name && strlen(name) < NAME_SIZE && !name[strspn(name, NAME_CHARACTERS)])
            buf_add_text(&path, name);
        else
            buf_add(&path, c, 1);
    }
    json_put_text(fields, "path", path.data);
}

/* Never the query or a header, which can hold a ticket or a token. */
static void log_request_line(const struct call *call, const struct route *route, int status,
                             const struct error *failure, int64_t elapsed_ns)
{
    json_t *fields = JSON("{ss}", "method", llhttp_method_name(call->conn->parser.method));
    if (route)
        put_path(fields, call, route);
    json_put_int(fields, "status", status);
    if (failure)
        json_put_text(fields, "code", failure->code);
    json_put_int(fields, "durationUs", elapsed_ns / 1000);
    if (*call->token.id)
        json_put_text(fields, "tokenId", call->token.id);
    if (*call->project.id)
        json_put_text(fields, "project", call->project.name);
    char address[TCP_ADDRESS_SIZE];
    http_client_address(call->conn, address);
    if (*address)
        json_put_text(fields, "peer", address);
    log_event("request", fields);
}

/* `route` is NULL if there is no such route, and `failure` if the handler has answered. */
static void record(const struct call *call, const struct route *route, const struct error *failure,
                   int64_t elapsed_ns)
{
    /* Only a WebSocket is answered without http/reply.h. */
    int status = call->conn->status ? call->conn->status : 101;
    count_request(route ? llhttp_method_name(route->method) : "other",
                  route ? route->pattern : "other", status, (double)elapsed_ns / 1e9);
    const char *logged = call->core->host.settings.log_requests;
    if (text_equal(logged, "all") || (status >= 400 && text_equal(logged, "failed")))
        log_request_line(call, route, status, failure, elapsed_ns);
}

void router_serve(struct core *core, struct http_conn *conn)
{
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    log_set_request(http_name_request(conn));
    struct call call = {.core = core, .conn = conn, .query = json_object()};
    auto_free char *target = must(strdup(buf_text(&conn->target)));
    const struct route *route;
    struct error err;
    bool failed = dispatch(&call, target, &route, &err) < 0;
    if (failed && err.status == 500)
        log_line("%s", err.message);
    if (failed)
        call_reply_error(&call, &err, NULL);
    if (!call.is_answered_elsewhere)
        record(&call, route, failed ? &err : NULL, clock_ns(CLOCK_MONOTONIC) - began_ns);
    log_set_request(NULL);
    json_decref(call.query);
    json_decref(call.body);
    body_share_release(&call.body_share);
    project_free(&call.project);
    session_free(&call.session);
    snapshot_free(&call.snapshot);
}
