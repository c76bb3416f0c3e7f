/* Checks the JSON of a policy. An error names the field in full, and never quotes its value. */
#pragma once

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"

/* NULL if the member is absent or null. */
const json_t *shape_member(const json_t *object, const char *key);

/* A misspelled member is refused: ignoring it could widen a rule to every request. */
int shape_object(const json_t *value, const char *const *members, const char *field,
                 struct error *err);
#define MEMBERS(...) ((const char *const[]){__VA_ARGS__, NULL})

int shape_array(const json_t *value, size_t count_max, const char *field, struct error *err);

/* Returns NULL on failure. */
const char *shape_text(const json_t *value, size_t len_max, const char *field, struct error *err);

/* HTTP's form for the names of methods and headers. */
bool shape_is_token(const char *text);
