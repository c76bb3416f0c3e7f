/*
 * Takes what only this node has to the object store: an image before the layers that stand on it,
 * and layers from the bottom up. So a layer that has an object needs nothing that has none.
 */
#pragma once

#include "core/core.h"

int uploads_start(struct core *core, struct error *err);

/* Once a new file's row is stored. It never waits. */
void uploads_request(void);

/* Returns once all is uploaded that ever can be, or at the first failure. */
int uploads_finish(struct core *core, struct error *err);
