/*
 * What tells one clone of a template from the next: clock, entropy, host name, machine id and CA.
 *
 * The files that hold them lie in a layer between the image and the workspace. So they never
 * reach a snapshot, and unlike bind mounts they can be edited and replaced as any file can.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Creates the files under `layer`, and keeps them open. */
int identity_setup(const char *layer, struct error *err);

int identity_refresh(struct bytes request, struct error *err);
