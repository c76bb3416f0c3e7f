#include "client/stream.h"

#include "base/cbor.h"

#define RECORD_MAX (32 * MIB)

void stream_reader_free(struct stream_reader *reader)
{
    json_decref(TAKE(reader->command));
}

static bool take_record(struct stream_reader *reader, const struct buf *body)
{
    struct bytes rest = buf_bytes(body), before;
    uint64_t members, type;
    if (!bytes_take(&rest, reader->taken, &before) ||
        !cbor_take_head(&rest, CBOR_ARRAY, &members) || members != 2 ||
        !cbor_take_head(&rest, CBOR_UINT, &type))
        return false;
    if (type == STREAM_STDOUT || type == STREAM_STDERR) {
        if (!cbor_take_bytes(&rest, &reader->data))
            return false;
    } else {
        stream_reader_free(reader);
        reader->command = cbor_take_json(&rest);
        if (!reader->command)
            return false;
    }
    reader->type = (enum stream_record)type;
    reader->taken = body->len - rest.len;
    return true;
}

int stream_next(struct stream_reader *reader, struct error *err)
{
    struct http_conn *conn = reader->client->conn;
    while (!take_record(reader, &conn->body)) {
        buf_consume(&conn->body, reader->taken);
        reader->taken = 0;
        int more = conn->body.len > RECORD_MAX ? 0 : client_read_more(reader->client, err);
        if (more < 0 && err->status == CLIENT_INTERRUPTED)
            return -1;
        if (more < 0)
            return fail_internal(err, "lost the connection to the daemon");
        if (more == 0)
            return conn->body.len == 0 ? 0 : fail_internal(err, "the daemon's stream is malformed");
    }
    if (reader->type != STREAM_ERROR)
        return 1;
    return fail(err, 410, json_text_at(reader->command, "code"), "%s",
                json_text_at(reader->command, "message"));
}
