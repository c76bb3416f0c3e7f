#include "api/forward.h"

#include "api/handlers.h"
#include "api/owners.h"
#include "api/review_routes.h"
#include "base/text.h"
#include "cluster/roster.h"
#include "http/envelope.h"
#include "http/heads.h"
#include "http/reply.h"
#include "sandbox/sandboxes.h"

#define START_REPLY_MAX (16 * MIB)

bool call_is_forwarded(const struct call *call)
{
    return call->conn->envelope;
}

bool call_is_charged(const struct call *call)
{
    return json_bool_at(call->conn->envelope, "charged");
}

const char *call_server_url(const struct call *call)
{
    return call_is_forwarded(call) ? json_text_at(call->conn->envelope, "url") : call->core->url;
}

bool call_has_public_url(const struct call *call)
{
    return call_is_forwarded(call) ? json_bool_at(call->conn->envelope, "urlIsPublic")
                                   : *call->core->host.settings.public_url;
}

/* A call that has its body has been through the router's checks, and so counts for the rate. */
static json_t *envelope_of(const struct call *call)
{
    json_t *envelope = envelope_for(call->conn);
    json_object_update_new(envelope,
                           JSON("{ss sb sb}", "url", call->core->url, "urlIsPublic",
                                call_has_public_url(call), "charged", call->body != NULL));
    return envelope;
}

/* Whether it does no harm if it is done twice. Writes to stdin have their offset for that. */
static bool is_repeatable(const struct route *route)
{
    static call_handler *const handlers[] = {
        handle_session_stop, handle_session_policy, handle_command_stdin, handle_file_write,
        handle_file_read,    handle_file_list,      handle_file_mkdir,    handle_terminal_ticket,
    };
    for (size_t i = 0; i < ARRAY_LEN(handlers); i++)
        if (route->handle == handlers[i])
            return true;
    return route->method == HTTP_GET;
}

/* Clients repeat whatever gets a 5xx, even a command. */
static int fail_unanswered(bool may_repeat, const char *node_id, struct error *err)
{
    if (may_repeat)
        return fail(err, 503, NODE_UNREACHABLE, "node %s did not answer", node_id);
    return fail(err, 409, "outcome_unknown",
                "node %s did not answer, and may or may not have carried out the request", node_id);
}

/* What has come of the response reaches the client, and then its framing shows that it is cut. */
static void break_off(struct http_conn *conn)
{
    conn->keep_alive = false;
    buf_clear(&conn->output);
    if (conn->parser.http_minor == 0)
        tcp_reset(conn->fd);
}

/* Returns 0, having touched nothing of the request, if the node cannot be reached. */
static int pass_on(struct call *call, const struct route *route, const char *node_id,
                   struct error *err)
{
    auto_peer_link link = owner_connect(call->core, node_id, err);
    if (!link)
        return 0;
    auto_json *envelope = envelope_of(call);
    /* Only routes that take no body are passed on after theirs has been read. */
    enum exchange_end end =
        owner_exchange(&link, call->conn, envelope, call->body ? &(struct bytes){0} : NULL, err);
    if (end == EXCHANGE_UNANSWERED)
        return fail_unanswered(is_repeatable(route), node_id, err);
    if (end == EXCHANGE_FAILED)
        return -1;
    if (end == EXCHANGE_CUT)
        break_off(call->conn);
    call->is_answered_elsewhere = true;
    return 1;
}

int forward_by_session(struct call *call, const struct route *route, struct error *err)
{
    char node_id[ID_SIZE];
    bool names_session =
        text_after(route->pattern, ROUTE_SESSION) || route->handle == handle_terminal_connect;
    if (!names_session || call_is_forwarded(call) ||
        !owner_is_other(call->core, call->params[0], node_id))
        return 0;
    return pass_on(call, route, node_id, err);
}

static bool runs_elsewhere(const struct core *core, const struct session *session)
{
    return in_cluster(core) && *session->id && !session->stopped_at &&
           !text_equal(session->node_id, core->node_id);
}

int forward_check_owner(const struct core *core, const struct session *session, struct error *err)
{
    if (!runs_elsewhere(core, session))
        return 0;
    return fail(err, 503, NODE_UNREACHABLE, "the sandbox runs on node %s, which cannot be reached",
                session->node_id);
}

/* It has the layers of a sandbox that has stopped there, maybe before the object store does. */
static bool is_ready_other(const struct core *core, const char *node_id)
{
    struct node node;
    return !text_equal(node_id, core->node_id) &&
           roster_find(core, node_id, &node, &(struct error){0}) > 0 &&
           text_equal(node.status, NODE_READY);
}

int forward_by_sandbox(struct call *call, const struct route *route, struct error *err)
{
    struct core *core = call->core;
    bool is_diff = route->handle == handle_sandbox_diff;
    if (!in_cluster(core) || call_is_forwarded(call) ||
        (!is_diff && route->handle != handle_sandbox_stats))
        return 0;
    auto_view view = {0};
    if (sandbox_get(core, call->project.id, call->params[0], &view, err) < 0)
        return -1;
    const struct session *session = &view.session;
    if (!runs_elsewhere(core, session) && !(is_diff && is_ready_other(core, session->node_id)))
        return 0;
    int passed = pass_on(call, route, session->node_id, err);
    return passed != 0 ? passed : forward_check_owner(core, session, err);
}

static bool says_no_room(const struct http_conn *node, struct error *err)
{
    auto_json *reply =
        node->parser.status_code == 429 ? json_parse_object(buf_bytes(&node->body)) : NULL;
    const json_t *error = json_object_get(reply, "error");
    const char *code = json_text_at(error, "code");
    if (!text_equal(code, "no_capacity") && !text_equal(code, "too_many_connections"))
        return false;
    error_set(err, 429, code, "%s", json_text_at(error, "message"));
    return true;
}

int forward_start(struct call *call, const char *node_id, struct error *err)
{
    auto_peer_link link = owner_connect(call->core, node_id, err);
    if (!link)
        return 0;
    struct http_conn *node = peer_link_conn(link), *client = call->conn;
    auto_json *envelope = envelope_of(call);
    auto_buf text = {0};
    json_append(call->body, &text);
    struct bytes body = buf_bytes(&text);
    if (head_pass_request(client, envelope, &body, node, err) < 0)
        return -1;
    http_flush(node, NO_DEADLINE);
    /* A repeat finds the name taken, or at worst leaves a spare sandbox until its timeout. */
    if (http_read_head(node, NO_DEADLINE, err) < 0 ||
        http_read_body(node, START_REPLY_MAX, NO_DEADLINE, err) < 0)
        return fail_unanswered(true, node_id, err);

    bool refused = says_no_room(node, err);
    if (!refused) {
        if (head_forward_response(node, client, err) < 0)
            return fail_unanswered(true, node_id, err);
        http_stream_add(client, buf_bytes(&node->body));
        http_stream_end(client);
        call->is_answered_elsewhere = true;
    }
    peer_link_finish(&link);
    return !refused;
}
