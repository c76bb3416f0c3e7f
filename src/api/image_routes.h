#pragma once

#include "api/call.h"
#include "supply/pulls.h"

call_handler handle_image_list, handle_image_pull, handle_image_import, handle_image_delete,
    handle_image_update;

/* Checks that the project may have one more image, and logs what it is about to do. */
int image_admit(struct call *call, const char *action, struct pull_wish *wish, struct error *err);

/* These two continue a stream that has begun. */
int image_send_progress(struct call *call, struct progress now, struct error *err);

/*
 * Takes the job, or tells `err` if there is none. `wish` is given if that may be another's pull,
 * with fewer rights than ours.
 */
int image_stream_rest(struct call *call, struct job *taken, const struct pull_wish *wish,
                      struct error *err);
