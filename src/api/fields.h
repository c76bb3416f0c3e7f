/* Decodes a JSON object from a table. A member that the table does not name is refused. */
#pragma once

#include "base/error.h"
#include "base/json.h"

enum field_type {
    FIELD_TEXT,     /* const char *; min and max bound its length */
    FIELD_NAME,     /* the same, of letters, digits, - and _ */
    FIELD_INT,      /* int64_t */
    FIELD_BOOL,     /* bool */
    FIELD_OBJECT,   /* const json_t * */
    FIELD_ARRAY,    /* const json_t *; min and max bound its length */
    FIELD_ARGS,     /* const json_t *: strings that exec accepts */
    FIELD_ENV,      /* const json_t *: the same, by name */
    FIELD_LIFETIME, /* int64_t: a snapshot's, in ms */
};

struct field {
    const char *name;
    enum field_type type;
    void *target; /* left alone if the member is absent or null; points into the object */
    int64_t min, max;
};

/* The kernel's limit on one argument or variable. */
#define FIELD_STRING_MAX (128 * KIB - 1)

int fields_decode(const json_t *object, const struct field *fields, size_t count,
                  struct error *err);

/* Checks each item of an array as `item` says, which has the array's name and no target. */
int fields_check_items(const json_t *array, struct field item, struct error *err);

bool fields_is_name(const char *text);

#define FIELDS_DECODE(object, fields, err) fields_decode(object, fields, ARRAY_LEN(fields), err)
