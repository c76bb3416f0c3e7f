/* Puts the pieces of fields that llhttp reports together, as name, NUL, value, NUL, and so on. */
#pragma once

#include "base/buf.h"

struct field_collector {
    struct buf *into; /* NULL drops the fields */
    bool in_value;
};

void collector_add_name(struct field_collector *collector, const char *at, size_t len);
void collector_end_name(struct field_collector *collector);
void collector_add_value(struct field_collector *collector, const char *at, size_t len);

/* Ends the head or the trailers. Later fields go to `next`, which may be NULL. */
void collector_end_section(struct field_collector *collector, struct buf *next);
