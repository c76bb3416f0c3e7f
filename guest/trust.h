/* The certificates that a sandbox trusts beyond its image's: its own CA, and the operator's. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Creates the files in the shim. The bundle begins as the image's, or else as `usual`. */
int trust_setup(struct bytes usual, struct error *err);

/* Both are PEM text, and may be empty. */
int trust_install(const char *authority, const char *extra, struct error *err);

/* A bundle that the sandbox has rewritten hides ours, so it is given whatever it lacks. */
void trust_amend_workspace(int workspace_fd);

/* After the last install: lets go of the shim. */
void trust_close(void);
