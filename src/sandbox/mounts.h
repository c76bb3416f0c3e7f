/*
 * A sandbox's drives: the `mounts` of its config, and the attachments that its session has. An
 * attachment is stored before its machine is claimed, which is what keeps a second writer out.
 */
#pragma once

#include "core/core.h"

#define MOUNT_READ_WRITE "read-write"

/* Checks a request's `mounts`, and makes them the sandbox's. Its project and region must be set. */
int mounts_apply(struct core *core, const json_t *mounts, struct sandbox *sandbox,
                 struct error *err);

int mount_check_region(const struct sandbox *sandbox, const struct drive *drive, struct error *err);

/* The drives that a starting session has taken. Freeing it gives back those not committed. */
struct mount_plan;

void mount_plan_free(struct mount_plan **plan);
#define auto_mount_plan CLEANUP(mount_plan_free) struct mount_plan *

/* Unless `is_new`, it never fails with 404 or 410: clients would take the sandbox for lost. */
struct mount_plan *mounts_reserve(struct core *core, const struct sandbox *sandbox, bool is_new,
                                  struct error *err);

/* Adds "drives" to a claim, and removes what the keeper of a failed claim left. */
void mounts_add_to_claim(const struct mount_plan *plan, json_t *claim);

/* In the transaction that stores the session. */
int mounts_commit(struct db *db, const struct mount_plan *plan, const char *session_id,
                  struct error *err);

/* After live_settle: keeps what the session wrote, and frees its drives. Can be repeated. */
int mounts_settle(struct core *core, const char *session_id, bool flushed, struct error *err);

/* Once the keepers that no session names are gone: frees the drives of their starts. */
int mounts_recover(struct core *core, struct error *err);
