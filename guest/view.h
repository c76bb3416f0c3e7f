/*
 * A workspace under review. It is mounted at the paths and with the options that its own sandbox
 * uses, so the kernel settles what its whiteouts, redirects and links mean, and settles it the
 * same way. Nothing on it can run.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* One folder of a view. Either is -1 if there is none. */
struct folder {
    int merged; /* as the sandbox sees it */
    int upper;  /* what the workspace has at that path */
};

#define NO_FOLDER ((struct folder){-1, -1})

struct view {
    struct folder root;
    struct folder data; /* see runtimes.h */
};

/* Leaves the sandbox's root for the initramfs, in a mount namespace of this process's own. */
int views_prepare(struct error *err);

/* The image and the shim, as a new sandbox has them. It must be the first view that is opened. */
int view_open_image(struct view *ret, struct error *err);

int view_open_drive(unsigned index, const char *overlay_options, bool with_shim, struct view *ret,
                    struct error *err);

void folder_close(struct folder *folder);

/* These three return -1 with errno. */
int folder_enter(struct folder parent, const char *name, struct folder *ret);
/* Adds the names, and leaves the list sorted. */
int folder_list(struct folder folder, struct strings *into);
/* Appends the names and values of an entry's xattrs, sorted, as pairs of wire/tar.h. */
int folder_read_xattrs(struct folder folder, const char *name, struct buf *into);

/* If not, the entry and all that it holds are a lower layer's. */
bool folder_has_written(struct folder folder, const char *name);
