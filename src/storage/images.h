/*
 * An image is a SquashFS file in the home, named by its hash, and the config that goes with it. It
 * stays while a name, a sandbox, a snapshot or an image_use refers to it.
 */
#pragma once

#include "core/core.h"
#include "oci/build.h"

/* An image that is kept until the end of the scope, so that a row can come to refer to it. */
struct image_use {
    struct core *core;
    struct image row;
    char reference[REFERENCE_SIZE]; /* repo@digest, as a sandbox shows it */
};

void image_use_end(struct image_use *use);
#define auto_image_use CLEANUP(image_use_end) struct image_use

/* By the file's hash, for a caller that knows that the project may use it. 404 if it is gone. */
int image_use_begin(struct core *core, const char *digest, struct image_use *ret,
                    struct error *err);

/* A use holds only on this node. So whoever stores a row that refers to an image checks this. */
int image_check_exists(struct db *db, const char *digest, struct error *err);

/*
 * Fails if its file is missing, unless the object store has it, or the cache has the same default
 * image, which may take a build.
 */
int image_ensure_file(const struct image_use *image, struct error *err);

/* Reads all of its file, which it fetches if it can. Fails with 409 image_damaged. */
int image_check_file(const struct image_use *image, struct error *err);

/* Unlinks its file, unless it is in use or has yet to be uploaded. Returns 1 if it did. */
int image_drop_copy(struct core *core, const char *digest, struct error *err);

/* An open file in the images' folder that has no name, so that a crash leaves nothing of it. */
int image_draft(struct core *core, struct error *err);

/*
 * Makes an image of a finished draft and a config (user, uid, gid, home, cwd, env), which is
 * checked. A hash must vouch for both, so the config may be appended: use ret->row.digest.
 */
int image_install_imported(struct core *core, int draft, const json_t *config,
                           struct image_use *ret, struct error *err);

/* Where oci/build.h is to write, and under which limits. The file goes with the scope. */
struct image_output {
    char path[PATH_MAX];
    struct oci_options options;
};

void image_output_begin(const struct core *core, struct image_output *ret);
void image_output_end(struct image_output *output);
#define auto_image_output CLEANUP(image_output_end) struct image_output

/* The same for files that were made here. */
int image_install_output(struct core *core, const struct image_output *output, const json_t *config,
                         struct image_use *ret, struct error *err);
int image_install_asset(struct core *core, const struct asset *built, struct image_use *ret,
                        struct error *err);

/*
 * Removes the images that nothing refers to. One that another present node made is left to that
 * node, which may be about to name it. `ret_bytes` may be NULL.
 */
int images_collect(struct core *core, int64_t *ret_bytes, struct error *err);
/* The same now and then, at little cost when there are none. */
int images_chore(struct core *core, struct error *err);

/* At start: removes the files that no row names. */
int images_sweep(struct core *core, struct error *err);

/* Returns the image's config, or NULL. */
json_t *image_read_config(struct core *core, const char *digest, struct error *err);
