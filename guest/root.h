/* The root file system: the workspace over the identity layer over the image. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Mounts the image, and prepares all that does not need the workspace. */
int root_setup(struct bytes usual_trust, struct error *err);

/* Runs shell lines in the bare image, so that what they read is cached. They may fail. */
int root_preload(struct bytes lines, struct error *err);

_Noreturn void root_exec_as_nobody(const char *root, char **argv);

/* Gets ready to be saved as a template. */
void root_park(void);

int root_mount(struct bytes request, struct error *err);

/* After a mount, and after the certificates have changed. */
void root_amend_trust(void);

/* Between these two, mounts go to a namespace that is then thrown away. No child may be left. */
int root_begin_trial(struct error *err);
int root_end_trial(struct error *err);
