#include <stdio.h>

#include "broker/h1.h"

#define PIECE_MAX (32 * KIB)

void h1_write_field(struct buf *out, const char *name, const char *value)
{
    buf_add_text(out, name);
    buf_add_text(out, ": ");
    buf_add_text(out, value);
    buf_add_text(out, "\r\n");
}

void h1_write_fields(struct buf *out, struct bytes fields)
{
    for (struct header field; fields_next(&fields, &field);)
        h1_write_field(out, field.name, field.value);
}

static void write_piece(const struct h1_writer *writer, struct bytes piece, struct buf *out)
{
    if (writer->chunked) {
        char size[24];
        snprintf(size, sizeof(size), "%zx\r\n", piece.len);
        buf_add_text(out, size);
    }
    buf_add(out, piece.at, piece.len);
    if (writer->chunked)
        buf_add_text(out, "\r\n");
}

bool h1_write_body(struct h1_writer *writer, struct message *from, struct conduit *to)
{
    bool moved = false;
    for (; from->body.len > 0 && conduit_has_room(to); moved = true)
        write_piece(writer, message_take(from, PIECE_MAX), &to->output);
    if (writer->done || !from->ended || from->body.len > 0)
        return moved;
    if (writer->chunked) {
        buf_add_text(&to->output, "0\r\n");
        h1_write_fields(&to->output, buf_bytes(&from->trailers));
        buf_add_text(&to->output, "\r\n");
    }
    writer->done = true;
    return true;
}
