/* Brings layers and images to this node. Call each with no connection to the store held. */
#pragma once

#include "core/core.h"

#define UPLOAD_PENDING "upload_pending"

/*
 * Makes the copies of those pinned layers whole that are stored, side by side, and returns how many
 * it downloaded. Unless it `reads_all`, it trusts a copy's size and mtime. A layer that only
 * another node has is 503, and one whose object is missing or wrong is 409 layer_damaged.
 */
int fetch_layers(struct core *core, const struct layer *layers, size_t count, bool reads_all,
                 struct error *err);

/* The same for an image that is in use, with 409 image_damaged. */
int fetch_image(struct core *core, const struct image *image, bool reads_all, struct error *err);

/*
 * After such a failure: if an upload is worth waiting for, waits a little and returns true. `since`
 * is when the first try began.
 */
bool fetch_await_upload(struct core *core, int64_t since, struct error *err);
