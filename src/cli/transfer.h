/* Streams a file or folder into or out of a sandbox. A held signal ends a transfer. */
#pragma once

#include "cli/progress.h"
#include "client/client.h"

struct guest_path {
    struct client *client;
    const json_t *view;
    const char *path; /* absolute, or from the working directory */
};

/* In both, the source becomes the target itself. Folders that exist are merged. */
int transfer_in(const char *source, bool honours_gitignore, const struct guest_path *target,
                struct progress *progress, struct error *err);
int transfer_out(const struct guest_path *source, int parent_fd, const char *name,
                 struct progress *progress, struct error *err);

/* Returns 1 if it is a folder, and 0 if it is anything else or nothing. */
int guest_is_folder(const struct guest_path *place, struct error *err);
