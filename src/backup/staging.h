/*
 * How a restored home appears whole or not at all. It is built in a folder of the home, which may
 * be a mount and so cannot be replaced. Renaming that folder is the commit: whoever next holds the
 * home's lock removes one that was not renamed, and finishes moving the files out of one that was.
 */
#pragma once

#include "config/home.h"

/* Where the backup's settings go in a home that has its own. */
#define SETTINGS_SET_ASIDE "sandlot.conf.restored"

struct staging {
    const struct home *home;
    int lock_fd;
    char folder[PATH_MAX];
};

#define STAGING_INIT ((struct staging){.lock_fd = -1})

/* Takes the daemon's lock. Fails with 409 if the home has a daemon, or holds data. */
int staging_begin(const struct home *home, struct staging *ret, struct error *err);

/* Returns 1 if the settings were set aside. */
int staging_commit(struct staging *staging, struct error *err);

void staging_end(struct staging *staging);
#define auto_staging CLEANUP(staging_end) struct staging

/* With the daemon's lock. Returns 1 if it has finished a restore. */
int staging_recover(const struct home *home, struct error *err);
