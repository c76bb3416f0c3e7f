/* Flags that several verbs share, and the request bodies that they make. */
#pragma once

#include "cli/verbs.h"

/* `create` takes the first six, and `config` changes what the second to the sixth set. */
extern const struct flag create_flags[], config_flags[], tag_flags[], policy_flags[], port_flags[],
    mount_flags[], env_flags[], command_flags[];

#define CREATE_FLAGS create_flags, tag_flags, config_flags, policy_flags, port_flags, mount_flags

/* Each returns NULL for a bad value. */
json_t *create_request(const struct args *args, struct error *err);
json_t *command_request(const struct args *args, const char *const *argv, struct error *err);
json_t *env_from_flags(const struct args *args, struct error *err);

/* A networkPolicy is either a mode or rules. */
int check_policy(const json_t *request, struct error *err);
