/* What tells one clone of a template from the next: clock, entropy, host name, machine id and CA.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Creates the files in the shim, and keeps them open. */
int identity_setup(struct error *err);

int identity_refresh(struct bytes request, struct error *err);
