/* A list of header fields in a buffer: each name and each value, ended by a NUL. */
#pragma once

#include "http/field_list.h"
#include "policy/rules.h"

/* For one head, or one set of trailers. */
#define FIELDS_SIZE_MAX ((size_t)(64 * KIB))
#define FIELDS_COUNT_MAX 500

static inline bool fields_next(struct bytes *rest, struct header *ret)
{
    return bytes_take_text(rest, &ret->name) && bytes_take_text(rest, &ret->value);
}

void fields_add(struct buf *fields, const char *name, const char *value);
size_t fields_count(struct bytes fields);

/* Whether an origin may take them for one: it ignores case, and CGI does not tell _ from -. */
bool field_names_alike(const char *a, const char *b);

/* Whether it is about one connection, or says where a message ends. */
bool field_is_for_transport(const char *name);

void fields_drop_if(struct buf *fields, bool (*test)(const char *name, const void *context),
                    const void *context);
/* With all whose names are alike. */
void fields_drop(struct buf *fields, const char *name);
