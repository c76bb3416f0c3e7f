/* What a new sandbox starts with: a git repository or a tarball, which its own guest fetches. */
#pragma once

#include "core/core.h"

/* Checks a create's `source` of type "git" or "tarball", and names the field that is wrong. */
int source_check(const json_t *source, struct error *err);

/*
 * Fetches a checked source into a running session's working directory, as the default user and
 * under the sandbox's policy. Any failure is a 400 with its cause, and never holds a credential.
 */
int source_fetch(struct core *core, const struct session *session, const json_t *source,
                 struct error *err);
