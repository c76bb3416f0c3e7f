/* An operation is POST /operations/NAME with {request}, and gets {answer} or {error}. */
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "http/reply.h"
#include "http/request.h"
#include "peer/links.h"

#define OPERATIONS "/operations/"
#define TYPE "application/json"
#define MESSAGE_MAX (64 * MIB)
#define REQUEST_MS 30000

static json_t *read_message(struct http_conn *conn, int64_t deadline, struct error *err)
{
    if (http_read_body(conn, MESSAGE_MAX, deadline, err) < 0)
        return NULL;
    json_t *message = json_parse_object(buf_bytes(&conn->body));
    buf_free(&conn->body);
    if (!message)
        error_set(err, 400, "bad_request", "the message is no JSON object");
    return message;
}

json_t *peer_call(struct peers *peers, struct peer peer, const char *operation, json_t *request,
                  int64_t deadline, struct error *err)
{
    auto_json *question = JSON("{so*}", "request", request);
    auto_peer_link link = peer_link_open(peers, peer, deadline, err);
    if (!link)
        return NULL;
    struct http_conn *conn = peer_link_conn(link);
    auto_buf text = {0};
    json_append(question, &text);
    http_request_begin(conn, "POST", PATH(OPERATIONS "%s", operation), peer.id);
    http_request_body(conn, TYPE, buf_bytes(&text));
    http_flush(conn, deadline);
    auto_json *reply =
        http_read_head(conn, deadline, err) < 0 ? NULL : read_message(conn, deadline, err);
    if (!reply) {
        error_set(err, 503, NODE_UNREACHABLE, "node %s did not answer: %s", peer.id, err->message);
        return NULL;
    }

    json_t *answer = json_object_get(reply, "answer"), *error = json_object_get(reply, "error");
    if (!answer)
        error_set(err, conn->parser.status_code, json_text_at(error, "code"), "%s",
                  json_text_at(error, "message"));
    peer_link_finish(&link);
    return json_incref(answer);
}

static json_t *run(struct http_conn *conn, peer_answerer *answerer, void *context,
                   struct error *err)
{
    const char *path = buf_text(&conn->target), *operation = text_after(path, OPERATIONS);
    if (text_equal(path, PEER_PING_PATH))
        return json_true();
    if (!operation || conn->parser.method != HTTP_POST) {
        error_set(err, 404, "no_such_route", "nodes have no route %.64s", path);
        return NULL;
    }
    auto_json *question = read_message(conn, deadline_in(REQUEST_MS), err);
    return question ? answerer(context, operation, json_object_get(question, "request"), err)
                    : NULL;
}

void peer_answer(struct http_conn *conn, peer_answerer *answerer, void *context)
{
    struct error err;
    json_t *answer = run(conn, answerer, context, &err);
    auto_json *reply = answer
                           ? JSON("{so}", "answer", answer)
                           : JSON("{s{ss ss}}", "error", "code", err.code, "message", err.message);
    auto_buf text = {0};
    json_append(reply, &text);
    http_reply(conn, answer ? 200 : err.status, TYPE, "", buf_bytes(&text));
}
