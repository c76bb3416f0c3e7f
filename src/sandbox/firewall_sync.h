/*
 * Brings running sessions in line with the store, after a change has been committed. For one
 * sandbox this happens in turn, and always sends what is stored by then, so racing changes leave
 * the two agreeing. A session that does not take it is stopped, and never runs on under old rules.
 */
#pragma once

#include "core/core.h"

/* The code of a failure here. The change itself stands. */
#define FIREWALL_SYNC_ERROR "network_update_failed"

int firewall_sync(struct core *core, const char *sandbox_id, struct error *err);

/* Each goes on past a session that fails, and then reports one such failure. */
int firewall_sync_secret(struct core *core, const char *project_id, const char *name,
                         struct error *err);
int firewall_sync_network(struct core *core, const char *name, struct error *err);
int firewall_sync_here(struct core *core, struct error *err);

/* A count that moves with each change to a secret or a private network. */
int firewall_count_changes(const struct core *core, struct db *db, int64_t *ret, struct error *err);

/* Tells a keeper, whose session need not be stored yet. */
int firewall_send(const struct core *core, const char *session_id, json_t *network,
                  struct error *err);
