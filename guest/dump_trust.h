/*
 * Tools such as update-ca-certificates copy a sandbox's identity from the shim into its workspace.
 * An image must not hand that on, least of all trust in an authority whose key is another's.
 */
#pragma once

#include "base/buf.h"

#define TRUST_FILE_MAX (16 * MIB)

/* `path` is from the root, with no leading slash. `target` is a link's, or "". */
bool is_identity_file(const char *path, const char *target);

bool may_hold_trust(const char *path);

/* Removes the PEM certificate of every sandbox's authority, since a fork has its source's too. */
void remove_authorities(struct buf *content);
