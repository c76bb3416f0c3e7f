/* Flags that several verbs share, and the request bodies that they make. */
#pragma once

#include "cli/verbs.h"

extern const struct flag create_flags[], env_flags[], command_flags[];

/* Each returns NULL for a bad value. */
json_t *create_request(const struct args *args, struct error *err);
json_t *command_request(const struct args *args, const char *const *argv, struct error *err);
json_t *env_from_flags(const struct args *args, struct error *err);

/* Reads a flag such as `--timeout 5m` into `key`, if it was given. */
int put_duration(const struct args *args, const char *flag, json_t *into, const char *key,
                 struct error *err);
