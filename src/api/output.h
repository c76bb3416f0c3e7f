/* Encodes a command's stream as NDJSON or CBOR. The same records always give the same text. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "keeper/record.h"

struct output_encoder {
    bool cbor;
    struct buf encoded;
    /* For each stream, the start of a character whose rest has not come yet. */
    struct buf partial[2];
};

void output_encoder_free(struct output_encoder *encoder);

const char *output_content_type(const struct output_encoder *encoder);

void output_add_data(struct output_encoder *encoder, enum record_stream stream, struct bytes data);
/* Takes `command`. */
void output_add_command(struct output_encoder *encoder, json_t *command);
void output_add_error(struct output_encoder *encoder, const struct error *err);
/* Something that clients skip, to keep a quiet connection open. */
void output_add_filler(struct output_encoder *encoder);

/* After the last output: a character that was never finished is invalid. */
void output_finish(struct output_encoder *encoder);
