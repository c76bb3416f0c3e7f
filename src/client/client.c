#include "client/client.h"

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"
#include "http/tcp.h"

#define CONNECT_MS 10000
/* Well below the time after which the server closes an idle connection. */
#define REUSE_MS 5000
#define RESPONSE_MAX (64 * MIB)

int client_open_local(const struct home *home, struct client *ret, struct error *err)
{
    struct daemon_address daemon;
    if (!home_find_daemon(home, &daemon) || !*daemon.url)
        return fail(err, 503, "unavailable", "no daemon serves %s", home->state);
    auto_buf token = {0};
    if (file_read(HOME_TOKEN(home), sizeof ret->token - 1, &token) < 0)
        return fail_internal(err, "read %s: %m; a restart of the daemon makes a new token",
                             HOME_TOKEN(home));
    TEXT_COPY(ret->url, daemon.url);
    TEXT_COPY(ret->token, text_trim(token.data));
    return 0;
}

struct client client_copy(const struct client *client)
{
    struct client copy = *client;
    copy.conn = NULL;
    return copy;
}

void client_close(struct client *client)
{
    http_conn_free(&client->conn);
}

static const char *authority(const struct client *client)
{
    return client->url + strlen("http://");
}

static int ensure_connection(struct client *client, struct error *err)
{
    const struct http_conn *conn = client->conn;
    if (conn && conn->keep_alive && conn->message_done &&
        monotonic_ms() - client->last_used < REUSE_MS)
        return 0;
    client_close(client);
    int fd = tcp_dial(authority(client), deadline_in(CONNECT_MS), err);
    if (fd < 0)
        return -1;
    client->conn = http_conn_new(fd, HTTP_RESPONSE);
    return 0;
}

static json_t *read_json(struct client *client, struct error *err)
{
    if (http_read_body(client->conn, RESPONSE_MAX, NO_DEADLINE, err) < 0)
        return NULL;
    json_t *value = json_parse_object(buf_bytes(&client->conn->body));
    if (!value)
        error_set(err, 500, "internal", "%s answered %d without JSON", client->url,
                  client->conn->parser.status_code);
    return value;
}

int client_send(struct client *client, struct client_request request, struct error *err)
{
    auto_json *body = request.body;
    auto_buf text = {0};
    if (body)
        json_append(body, &text);
    if (ensure_connection(client, err) < 0)
        return -1;
    struct http_conn *conn = client->conn;
    buf_printf(&conn->output,
               "%s %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nAccept: %s\r\n"
               "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
               request.method, request.path, authority(client), client->token,
               request.accept ? request.accept : "application/json", text.len, buf_text(&text));
    /* A refusal may come before all is sent, so the response is read whatever happens here. */
    http_flush(conn, NO_DEADLINE);
    if (http_read_head(conn, NO_DEADLINE, err) < 0)
        return fail_internal(err, "the daemon did not answer: %s", err->message);
    client->last_used = monotonic_ms();
    if (conn->parser.status_code / 100 == 2)
        return 0;

    auto_json *reply = read_json(client, err);
    const json_t *error = json_object_get(reply, "error");
    return !reply ? -1
                  : fail(err, conn->parser.status_code, json_text_at(error, "code"), "%s",
                         json_text_at(error, "message"));
}

json_t *client_call(struct client *client, const char *method, const char *path, json_t *body,
                    struct error *err)
{
    if (client_send(client, (struct client_request){method, path, body, NULL}, err) < 0)
        return NULL;
    return read_json(client, err);
}

void client_sandbox_path(const char *name, struct buf *out)
{
    buf_add_text(out, "/v2/sandboxes/");
    percent_encode(name, out);
}
