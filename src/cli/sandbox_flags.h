/* Flags that several verbs share, and the request bodies that they make. */
#pragma once

#include "cli/verbs.h"

/* `create` takes the first eight, and `config` changes what the third to the eighth set. */
extern const struct flag create_flags[], source_flags[], config_flags[], tag_flags[],
    policy_flags[], secret_flags[], port_flags[], mount_flags[], env_flags[], command_flags[];

#define CREATE_FLAGS                                                                               \
    create_flags, source_flags, tag_flags, config_flags, policy_flags, secret_flags, port_flags,   \
        mount_flags

/* Each returns NULL for a bad value. */
json_t *create_request(const struct args *args, struct error *err);
json_t *command_request(const struct args *args, const char *const *argv, struct error *err);
json_t *env_from_flags(const struct args *args, struct error *err);

/* A policy is a mode, or a file, or made of the other flags. */
int check_policy(const struct args *args, struct error *err);

/* Whether the sandbox has the policy that `request` asks for, as far as the API shows one. */
bool has_requested_policy(const json_t *sandbox, const json_t *request);

/* Where --allowed-domain makes the list, it gains the domains of each --secret. */
int allow_secret_domains(struct client *client, const struct args *args, json_t *request,
                         struct error *err);
