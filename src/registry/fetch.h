/* Brings an image's config and layers from its registry. Nothing is unpacked here. */
#pragma once

#include "registry/reference.h"
#include "registry/repository.h"

struct fetch {
    struct transport transport;
    const json_t *credentials;
    const struct registry *usual; /* for a short name */
    const char *folder;           /* holds the layers, in files without names */
    int64_t size_limit;           /* on all of them together */
    /* A failure ends the download with that error. */
    int (*on_progress)(void *context, int64_t done, int64_t total, struct error *err);
    void *context;

    struct repository repository;
    struct digest digest; /* of the manifest or index that the reference names */
    struct oci_manifest manifest;
    int64_t done, total;

    json_t *config;
    int layers[OCI_LAYERS_MAX];
    size_t layer_count;
};

/* Needs the first group of members, and fills the second. */
int fetch_manifest(struct fetch *fetch, const struct reference *reference, struct error *err);

/* Then fills the third. */
int fetch_content(struct fetch *fetch, struct error *err);

void fetch_free(struct fetch *fetch);
#define auto_fetch CLEANUP(fetch_free) struct fetch
