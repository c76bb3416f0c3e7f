#include "http/envelope.h"

#include "base/text.h"

#define HEADER "Sandlot-Envelope"

json_t *envelope_for(const struct http_conn *client)
{
    char address[TCP_ADDRESS_SIZE];
    http_client_address(client, address);
    return JSON("{ss sb ss}", "address", address, "tls", http_client_uses_tls(client), "requestId",
                client->request_id);
}

void envelope_write(const json_t *envelope, struct buf *out)
{
    buf_add_text(out, HEADER ": ");
    json_append(envelope, out);
    buf_add_text(out, "\r\n");
}

bool envelope_open(struct http_conn *conn)
{
    struct bytes rest = buf_bytes(&conn->headers);
    const char *name, *value;
    if (!bytes_take_text(&rest, &name) || !bytes_take_text(&rest, &value) ||
        !text_equal(name, HEADER) || !(conn->envelope = json_parse_object(bytes_of_text(value))))
        return false;
    buf_consume(&conn->headers, conn->headers.len - rest.len);
    TEXT_COPY(conn->request_id, json_text_at(conn->envelope, "requestId"));
    return true;
}

void http_client_address(const struct http_conn *conn, char ret[TCP_ADDRESS_SIZE])
{
    if (conn->envelope)
        text_copy(ret, TCP_ADDRESS_SIZE, json_text_at(conn->envelope, "address"));
    else
        tcp_remote_host(conn->fd, ret);
}

bool http_client_uses_tls(const struct http_conn *conn)
{
    return conn->envelope ? json_bool_at(conn->envelope, "tls") : conn->tls != NULL;
}
