#include "client/client.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/encoding.h"
#include "base/io.h"
#include "base/text.h"

#define CONNECT_MS 10000
/* Well below the time after which the server closes an idle connection. */
#define REUSE_MS 5000
#define RESPONSE_MAX (64 * MIB)
#define WATCH_MS 100

int client_open_local(const struct home *home, struct client *ret, struct error *err)
{
    struct daemon_address daemon;
    if (!home_find_daemon(home, &daemon) || !*daemon.url)
        return fail(err, 503, "unavailable", "no daemon serves %s", home->state);
    *ret = (struct client){.server.authority = "localhost"};
    TEXT_COPY(ret->url, daemon.url);
    TEXT_COPY(ret->socket_dir, home->state);
    return 0;
}

int client_open_remote(const char *url, const char *ca_file, struct client *ret, struct error *err)
{
    *ret = (struct client){0};
    if (!TEXT_COPY(ret->url, url) || strchr(url, '?'))
        return fail_input(err, "a URL must be like https://host:port");
    for (size_t len = strlen(ret->url); len > 0 && ret->url[len - 1] == '/';)
        ret->url[--len] = '\0';
    TEXT_COPY(ret->ca_file, ca_file);
    return url_parse(ret->url, &ret->server, err);
}

int client_set_token(struct client *client, const char *token, struct error *err)
{
    auto_free char *copy = must(strdup(token));
    const char *bare = text_trim(copy), *end = bare;
    while (isgraph((unsigned char)*end))
        end++;
    if (!*bare || *end || !TEXT_COPY(client->token, bare))
        return fail_input(err, "a token is one word, as `sandlot token create` prints it");
    return 0;
}

int client_read_token(struct client *client, const char *path, struct error *err)
{
    auto_buf token = {0};
    if (file_read(path, sizeof client->token, &token) < 0)
        return fail_internal(err, "read %s: %m; a restart of the daemon makes a new token", path);
    return client_set_token(client, buf_text(&token), err) < 0 ? fail_context(err, "%s", path) : 0;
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

static const char *server_name(const struct client *client)
{
    return *client->socket_dir ? "the daemon" : client->url;
}

static int connect_local(struct client *client, struct error *err)
{
    auto_fd dir = open(client->socket_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = dir < 0 ? -1 : unix_connect(dir, HOME_SOCKET_NAME);
    /* A full backlog refuses a non-blocking socket, where TCP would make it wait. */
    for (int64_t deadline = deadline_in(CONNECT_MS);
         fd < 0 && errno == EAGAIN && monotonic_ms() < deadline;) {
        sleep_ms(10);
        fd = unix_connect(dir, HOME_SOCKET_NAME);
    }
    if (fd < 0)
        return fail_internal(err, "connect to %s/" HOME_SOCKET_NAME ": %m", client->socket_dir);
    client->conn = http_conn_new(fd, HTTP_RESPONSE);
    return 0;
}

static int ensure_connection(struct client *client, struct error *err)
{
    const struct http_conn *conn = client->conn;
    if (conn && conn->keep_alive && conn->message_done &&
        monotonic_ms() - client->last_used < REUSE_MS)
        return 0;
    client_close(client);
    if (*client->socket_dir)
        return connect_local(client, err);
    client->conn = http_connect(&client->server, client->ca_file, deadline_in(CONNECT_MS), err);
    return client->conn ? 0 : -1;
}

int client_begin(struct client *client, const char *method, const char *path, struct error *err)
{
    if (!*path)
        return fail_input(err, "the name is too long");
    if (ensure_connection(client, err) < 0)
        return -1;
    auto_buf target = {0};
    buf_printf(&target, "%s%s", client->server.path, path);
    if (client->project)
        client_add_query(&target, "project", client->project);
    http_request_begin(client->conn, method, target.data, client->server.authority);
    buf_printf(&client->conn->output, "Authorization: Bearer %s\r\n", client->token);
    return 0;
}

typedef int read_step(struct http_conn *conn, int64_t deadline, struct error *err);

/* A step that has missed its deadline loses nothing, and can be taken again. */
static int read_watched(struct client *client, read_step *step, struct error *err)
{
    if (!client->watch)
        return step(client->conn, NO_DEADLINE, err);
    while (client->watch(client->watcher, err) == 0) {
        int result = step(client->conn, deadline_in(WATCH_MS), err);
        if (result >= 0 || err->status != 408)
            return result;
    }
    /* The response is still owed, and the next request would take it for its own. */
    client->conn->keep_alive = false;
    return -1;
}

int client_read_more(struct client *client, struct error *err)
{
    return read_watched(client, http_read_more, err);
}

static int read_body(struct http_conn *conn, int64_t deadline, struct error *err)
{
    return http_read_body(conn, RESPONSE_MAX, deadline, err);
}

json_t *client_read_json(struct client *client, struct error *err)
{
    if (read_watched(client, read_body, err) < 0)
        return NULL;
    json_t *value = json_parse_object(buf_bytes(&client->conn->body));
    if (!value)
        error_set(err, 500, "internal", "%s answered %d without JSON", server_name(client),
                  client->conn->parser.status_code);
    return value;
}

int client_finish(struct client *client, struct error *err)
{
    struct http_conn *conn = client->conn;
    /* A refusal may come before all is sent, so the response is read whatever happens here. */
    http_flush(conn, NO_DEADLINE);
    if (read_watched(client, http_read_head, err) < 0)
        return err->status == CLIENT_INTERRUPTED
                   ? -1
                   : fail_internal(err, "%s did not answer: %s", server_name(client), err->message);
    client->last_used = monotonic_ms();
    int status = conn->parser.status_code;
    if (status / 100 == 2)
        return 0;

    auto_json *reply = client_read_json(client, err);
    const json_t *error = json_object_get(reply, "error");
    const char *message = json_text_at(error, "message");
    return !reply ? -1
                  : fail(err, status, json_text_at(error, "code"), "%s",
                         *message ? message : PATH("%s answered %d", server_name(client), status));
}

int client_write(struct client *client, struct client_request request, struct error *err)
{
    auto_json *body = request.body;
    auto_buf text = {0};
    if (body)
        json_append(body, &text);
    if (client_begin(client, request.method, request.path, err) < 0)
        return -1;
    buf_printf(&client->conn->output, "Accept: %s\r\n",
               request.accept ? request.accept : "application/json");
    http_request_body(client->conn, "application/json", buf_bytes(&text));
    http_flush(client->conn, NO_DEADLINE);
    return 0;
}

int client_send(struct client *client, struct client_request request, struct error *err)
{
    return client_write(client, request, err) < 0 ? -1 : client_finish(client, err);
}

json_t *client_call(struct client *client, const char *method, const char *path, json_t *body,
                    struct error *err)
{
    if (client_send(client, (struct client_request){method, path, body, NULL}, err) < 0)
        return NULL;
    return client_read_json(client, err);
}

const char *client_path(char out[PATH_MAX], const char *before, const char *name, const char *after)
{
    auto_buf encoded = {0};
    percent_encode(name, &encoded);
    return path_format(out, "%s%s%s", before, buf_text(&encoded), after);
}

void client_add_query(struct buf *path, const char *key, const char *value)
{
    buf_printf(path, "%c%s=", strchr(buf_text(path), '?') ? '&' : '?', key);
    percent_encode(value, path);
}
