/* The JSON documents of an image, in OCI's and Docker's formats. No I/O; failures are 400. */
#pragma once

#include "base/crypto.h"
#include "base/error.h"
#include "base/json.h"

#define OCI_LAYERS_MAX 256
/* Of an index, a manifest or a config. */
#define OCI_DOCUMENT_MAX (4 * MIB)
/* Indexes may name other indexes, this many deep. */
#define OCI_NESTING_MAX 4

#define OCI_INDEX "application/vnd.oci.image.index.v1+json"
#define OCI_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define DOCKER_INDEX "application/vnd.docker.distribution.manifest.list.v2+json"
#define DOCKER_MANIFEST "application/vnd.docker.distribution.manifest.v2+json"
/* For an Accept header. */
#define OCI_MANIFEST_TYPES OCI_INDEX ", " OCI_MANIFEST ", " DOCKER_INDEX ", " DOCKER_MANIFEST

struct oci_blob {
    struct digest digest;
    int64_t size;
};

struct oci_manifest {
    struct oci_blob config, layers[OCI_LAYERS_MAX];
    size_t layer_count;
};

/* "sha256:" and 64 lower-case digits. */
bool oci_digest_parse(const char *text, struct digest *ret);

/* Reads a descriptor. */
int oci_blob_read(const json_t *descriptor, struct oci_blob *ret, struct error *err);

bool oci_is_index(const json_t *document);

/* Chooses the entry for linux/amd64, which is a manifest or another index. */
int oci_index_choose(const json_t *index, struct oci_blob *ret, struct error *err);

int oci_manifest_read(const json_t *document, struct oci_manifest *ret, struct error *err);

/* Checks the platform and the layers' diff_ids. Worth doing before the layers are fetched. */
int oci_config_check(const json_t *config, size_t layer_count, struct error *err);

/* The digest of a layer once it is decompressed, from a config that passed the check. */
struct digest oci_config_diff_id(const json_t *config, size_t layer);
