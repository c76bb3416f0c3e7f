/* Applies a tar stream to the tree. */
#pragma once

#include "base/crypto.h"
#include "oci/meter.h"
#include "oci/tree.h"

/* Of one file, names and values together. tar2sqfs takes no header above 64 KiB. */
#define LAYER_XATTRS_MAX (32 * KIB)

/*
 * With a `diff_id` it is a layer of an image, which must match that and may hold whiteouts. Without
 * one it is an ordinary archive, which must have its end marker.
 */
int layer_apply(struct tree *tree, struct span blob, const struct digest *diff_id,
                struct meter *meter, struct error *err);
