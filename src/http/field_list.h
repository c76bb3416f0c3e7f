/* Looks into fields as http/collector.h leaves them. Case is ignored in names and in lists. */
#pragma once

#include "base/buf.h"

/* The first value, or NULL. */
const char *fields_find(const struct buf *fields, const char *name);

/* Appends all values of that name as one list, and returns their number. */
int fields_join(const struct buf *fields, const char *name, struct buf *out);

/* Whether a field of that name has `item` in its list. */
bool fields_list_has(const struct buf *fields, const char *name, const char *item);
bool field_value_lists(const char *value, const char *item);
