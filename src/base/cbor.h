/* The part of CBOR (RFC 8949) that command streams use: definite lengths, and no floats or tags. */
#pragma once

#include "base/json.h"

enum cbor_major {
    CBOR_UINT,
    CBOR_NEGATIVE,
    CBOR_BYTES,
    CBOR_TEXT,
    CBOR_ARRAY,
    CBOR_MAP
};

void cbor_add_head(struct buf *out, enum cbor_major major, uint64_t value);
void cbor_add_bytes(struct buf *out, struct bytes data);
void cbor_add_json(struct buf *out, const json_t *value);

/* Each fails if the input is cut short or is something else, and then leaves `in` anywhere. */
bool cbor_take_head(struct bytes *in, enum cbor_major major, uint64_t *ret);
bool cbor_take_bytes(struct bytes *in, struct bytes *ret);
json_t *cbor_take_json(struct bytes *in);
