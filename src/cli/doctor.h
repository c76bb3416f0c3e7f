/* What the files of `sandlot doctor` share. */
#pragma once

#include "client/client.h"
#include "core/host.h"

enum verdict {
    GOOD,
    WEAK,
    BROKEN
};

void doctor_note(json_t *checks, const char *name, enum verdict verdict, const char *finding,
                 const char *remedy);

/* doctor_isolation.c: what the settings ask for, and what the daemon's sandboxes have. */
void doctor_check_isolation(const struct host *host, json_t *checks);
void doctor_check_sandboxes(struct client *client, json_t *checks);

/* doctor_cluster.c: what the settings name, and what a node's daemon sees of the others. */
void doctor_check_services(const struct host *host, json_t *checks);
void doctor_check_nodes(struct client *client, json_t *checks);
