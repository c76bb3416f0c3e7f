/* The guest kernel and the default image, built from Debian's packages and kept in the cache. */
#pragma once

#include "base/crypto.h"
#include "config/settings.h"

/* The code of the error when a build script fails, as it does without a mirror. */
#define ASSET_ERROR "guest_not_built"

/* A folder that one of the build scripts filled. */
struct asset {
    char dir[PATH_MAX];
    struct digest digest; /* of its SquashFS file */
};

/* Holds vmlinux, release, modules.sqfs and boot-modules/. */
int asset_kernel(const struct home *home, const struct settings *settings, struct asset *ret,
                 struct error *err);
bool asset_kernel_is_cached(const struct home *home);

/* Holds root.sqfs and config.json. */
int asset_default_image(const struct home *home, const struct settings *settings, struct asset *ret,
                        struct error *err);
bool asset_default_image_is_cached(const struct home *home);

/* A kernel and an image that are built anew from today's packages, beside the current ones. */
struct edition {
    char name[ID_SIZE];
    struct asset kernel, image;
};

int edition_build(const struct home *home, const struct settings *settings, struct edition *ret,
                  struct error *err);
/* Makes both current at once, for every home that shares the cache. */
int edition_adopt(const struct home *home, const struct edition *edition, struct error *err);
/* For one that was not adopted, however far its build came. */
void edition_discard(const struct home *home, const struct edition *edition);

/* Gives the home its own copy, since an image in use is data and the cache may be cleared. */
int asset_install_image(const struct home *home, const struct asset *image, struct error *err);
