/*
 * HTTP/1 messages, in both directions. No byte of framing is ever passed on: a message is taken
 * apart and written anew, so the next parser cannot read it differently.
 */
#pragma once

#include <llhttp.h>

#include "broker/conduit.h"
#include "broker/message.h"
#include "http/collector.h"

struct h1_reader {
    llhttp_t parser; /* has the method or the status, and the version */
    struct message *into;
    bool answers_head; /* the request's method was HEAD */
    bool keep_alive;

    size_t framing_len;    /* bytes in a row that were not body */
    uint32_t recent;       /* the last four of them */
    const char *unchecked; /* while parsing a body: where they go on */
    struct field_collector fields;
    bool head_done, done;
    const char *problem;
};

/* Before each message. */
void h1_reader_begin(struct h1_reader *reader, llhttp_type_t type, struct message *into);

/* Each consumes from `input`, but never past the message's end. The first returns 1 or, if there
 * is no whole head yet, 0. */
int h1_read_head(struct h1_reader *reader, struct buf *input, struct error *err);
int h1_read_body(struct h1_reader *reader, struct buf *input, struct error *err);
/* Returns whether the connection's end is the body's proper end. */
bool h1_read_end(struct h1_reader *reader);

/* After a 101. Returns whether anything changed. */
bool h1_read_tunnel(struct conduit *conduit, struct message *into);

struct h1_writer {
    bool chunked, done;
};

void h1_write_field(struct buf *out, const char *name, const char *value);
void h1_write_fields(struct buf *out, struct bytes fields);

/* Writes as much as there is room for, and returns whether anything changed. */
bool h1_write_body(struct h1_writer *writer, struct message *from, struct conduit *to);
