/*
 * Which boundary a sandbox gets. Only the operator chooses, for the server or for a project, and
 * the choice holds from each sandbox's next start.
 */
#pragma once

#include "core/chains.h"

const char *isolation_name(enum isolation isolation);
bool isolation_parse(const char *name, enum isolation *ret);
enum isolation isolation_of_engine(const char *engine_name);

/* The server's, if `project` is NULL. */
enum isolation isolation_for(const struct host *host, const struct project *project);

/*
 * The host's kernel mounts a container's disks, so it must get none whose bytes a guest or a client
 * chose. Each fails with 400 disk_needs_microvm, and names the way across.
 */
int isolation_check_snapshot(enum isolation isolation, const struct snapshot *snapshot,
                             const struct chain *chain, struct error *err);
int isolation_check_drive(enum isolation isolation, const struct drive *drive,
                          const struct chain *chain, struct error *err);
int isolation_check_image(enum isolation isolation, const struct image *image, struct error *err);
