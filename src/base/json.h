/* Shorthands for JSON that Sandlot wrote itself. Requests are checked by api/fields.h. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

#define auto_json CLEANUP(json_decrefp) json_t

/* Builds a value with json_pack's formats; "o" steals its argument and "O" shares it. */
#define JSON(...) ((json_t *)must(json_pack(__VA_ARGS__)))

/* A missing member reads as "", 0 or false. */
const char *json_text_at(const json_t *object, const char *key);
int64_t json_int_at(const json_t *object, const char *key);
bool json_bool_at(const json_t *object, const char *key);

/* Also takes 1000.0, as some encoders write a whole number. */
bool json_to_int(const json_t *value, int64_t *ret);

void json_put_text(json_t *object, const char *key, const char *text);
void json_put_int(json_t *object, const char *key, int64_t value);

/* Appends the compact form, in ASCII. */
void json_append(const json_t *value, struct buf *out);

/* Each returns NULL if there is no JSON object. */
json_t *json_parse_object(struct bytes text);
json_t *json_read_file(const char *path);

int json_replace_file(const char *path, const json_t *value);

/* Returns a file in memory that holds its text, or -1 with errno. */
int json_to_memfd(const char *name, const json_t *value);
