/*
 * What a session asks of the store, with no machine. The transactions follow session_start.c,
 * settle.c and replica_uploads.c, and call the same functions where those are public.
 */
#pragma once

#include "core/core.h"

/* The rows of a real sandbox that has stopped, which all simulated ones are copies of. */
struct model {
    struct project project;
    struct sandbox sandbox;
    struct session session;
    struct layer layer;
};

int model_load(struct db *db, const char *sandbox_name, struct model *ret, struct error *err);

/* Only the rows of a new sandbox that runs on that node. */
int simulate_rows(struct db *db, const struct model *model, const struct core *node,
                  char ret_session_id[ID_SIZE], struct error *err);

int simulate_start(struct store *store, const struct model *model, const struct core *node,
                   char ret_session_id[ID_SIZE], struct error *err);

/* With a snapshot, which is then uploaded. Its layer gets the session's id. */
int simulate_stop(struct store *store, const struct model *model, struct core *node,
                  const char *session_id, struct error *err);
