/* Parts of a stream of any length, in bounded memory. No cut falls inside a UTF-8 character. */
#pragma once

#include "base/json.h"

/* A stream's beginning and end. */
struct excerpt {
    struct buf head, tail;
    int64_t total;
};

void excerpt_free(struct excerpt *excerpt);
void excerpt_add(struct excerpt *excerpt, struct bytes data);

struct excerpt_parts {
    struct bytes head, tail;
    int64_t left_out; /* between them; if that is none, `head` is all of it */
};

/* Call it once, after the last add. */
struct excerpt_parts excerpt_split(struct excerpt *excerpt);

/* One page of a stream. */
struct slice {
    int64_t offset, limit;
    int64_t total; /* of the stream, so far */
    struct buf data;
};

/* So that a page has room for any character. */
#define SLICE_MIN 4
#define SLICE_DEFAULT (32 * KIB)
#define SLICE_MAX (256 * KIB)

void slice_free(struct slice *slice);
void slice_add(struct slice *slice, struct bytes data);

/* Whether the stream has been seen to go on after the page. */
bool slice_has_more(const struct slice *slice);

/* Its whole characters, and where they begin. Only the stream's very end may be half of one. */
struct bytes slice_characters(const struct slice *slice, bool may_grow, int64_t *ret_offset);

/* Whether it is valid UTF-8 without NUL. */
bool utf8_is_text(struct bytes data);

/* Adds it with U+FFFD for whatever is not UTF-8. */
void utf8_add_repaired(struct buf *out, struct bytes data);
