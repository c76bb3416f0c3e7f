/* Published ports. Each has a random subdomain, which it keeps for as long as it is published. */
#pragma once

#include "core/core.h"

#define PORTS_MAX 15

/* Sets sandbox->ports from an array of port numbers. */
void ports_assign(struct sandbox *sandbox, const json_t *numbers);

/* Makes the index say what sandbox->ports does. */
int ports_index(struct db *db, const struct sandbox *sandbox, struct error *err);
int ports_forget(struct db *db, const char *sandbox_id, struct error *err);

/* After a commit: ends the connections of the ports that only the first of two columns has. */
void ports_close_removed(const struct core *core, const char *before, const char *after);

/* An array of {url, subdomain, port}. */
json_t *ports_routes(const struct core *core, const struct sandbox *sandbox);

/* Fails with 404 if nothing is published there, and with 410 if its sandbox has stopped. */
int port_find(struct core *core, const char *subdomain, char ret_session_id[ID_SIZE],
              uint16_t *ret_port, struct error *err);
