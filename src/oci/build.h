/*
 * Makes an image's SquashFS file. Two jailed programs do the work: `sandlot image-tool` merges the
 * layers into one tar stream, and tar2sqfs packs that. Each call blocks, and returns the config
 * that commands get (user, uid, gid, home, cwd, env), or NULL. A bad image is a 400.
 *
 * Every descriptor is that of a regular file. It is read from its start, and stays the caller's.
 */
#pragma once

#include <sys/types.h>

#include "oci/manifest.h"

struct oci_progress {
    const char *step;    /* "unpacking", then "packing" */
    int64_t done, total; /* bytes of that step */
};

struct oci_options {
    /*
     * Absolute, in a folder that only we can enter. The file is left synced with mode 0600, or
     * removed on failure. An unnamed file beside it holds the files' content meanwhile.
     */
    const char *output_path;
    int64_t size_limit; /* on the unpacked bytes of all layers together */
    uid_t uid_base;
    /* For a managed name: the user to add with id 1000, and its cwd if that is not /vercel. */
    const char *managed_user, *managed_cwd;
    /* Optional. Called at least once a second. A failure ends the build with that error. */
    int (*on_progress)(void *context, const struct oci_progress *progress, struct error *err);
    void *context;
};

/* From layers, bottom first: gzip, zstd or plain. Each must match its diff_id in `oci_config`. */
json_t *oci_build(const int *layer_fds, size_t layer_count, const json_t *oci_config,
                  const struct oci_options *options, struct error *err);

struct oci_origin {
    char name[512];       /* what the archive calls the image, unchecked; it may be a tag or "" */
    struct digest digest; /* of its manifest, or of its config if the archive has no index */
};

/*
 * From `docker save` or an OCI archive, which may be compressed. If that holds several images,
 * `wanted` must name one. It may be NULL, and does not matter if there is only one.
 */
json_t *oci_build_archive(int archive_fd, const char *wanted, const struct oci_options *options,
                          struct oci_origin *ret, struct error *err);

/* From one tar of a whole root, in which no name is a whiteout. Returns a copy of `config`. */
json_t *oci_build_root(int tar_fd, const json_t *config, const struct oci_options *options,
                       struct error *err);
