/* Work on sealed layers in the background: checksums, and merges that keep chains shallow. */
#pragma once

#include "core/core.h"

/* Takes up what an earlier daemon left. The work gives way once the daemon is closing. */
int compaction_start(struct core *core, struct error *err);
/* At shutdown: waits for the work to give way, since it may keep deleted layers' files until then.
 */
void compaction_stop(void);

/*
 * Once a new layer's row is stored, which in a cluster also begins its upload. It never waits. With
 * "" it only looks for layers to fold.
 */
void compaction_request(struct core *core, const char *layer_id);

/* Makes the layer's chain shallow now, after any merge that is under way. */
int compaction_hasten(struct core *core, const char *layer_id, struct error *err);

/* Does all merges that wait, and also the folds that free too little for the background. */
int compaction_finish(struct core *core, struct error *err);
