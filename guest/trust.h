/*
 * The certificates that a sandbox trusts beyond its image's: its own CA, and the operator's. Like
 * the files of identity.h, these lie in the layer between the image and the workspace.
 */
#pragma once

#include "base/error.h"

/* Creates the files under `layer`, with a copy of the image's bundle, and keeps them open. */
int trust_setup(const char *layer, const char *image, struct error *err);

/* Both are PEM text, and may be empty. */
int trust_install(const char *authority, const char *extra, struct error *err);

/* A bundle that the sandbox has rewritten hides ours, so it is given whatever it lacks. */
void trust_amend_workspace(int workspace_fd);
