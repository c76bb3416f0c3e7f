/* Finds an image in the files of an archive: an OCI layout, or what `docker save` wrote before. */
#pragma once

#include "oci/manifest.h"
#include "oci/tree.h"

/* An image whose config has been checked. */
struct image_parts {
    json_t *config;
    struct span layers[OCI_LAYERS_MAX];
    size_t layer_count;
};

/* Verifies all but the diff_ids. `ret_origin` gets {name, digest}. `wanted` may be empty. */
int archive_find_image(const struct tree *files, const char *wanted, struct image_parts *ret,
                       json_t *ret_origin, struct error *err);
