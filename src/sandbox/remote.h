/* What only a session's own node can do, asked of it from another. */
#pragma once

#include "sandbox/capture.h"
#include "sandbox/sessions.h"

void remote_offer_all(void);

static inline bool session_is_elsewhere(const struct core *core, const struct session *session)
{
    return !session->stopped_at && strcmp(session->node_id, core->node_id) != 0;
}

/* Returns 1 if the session is unfinished and another node's. Call it with no connection held. */
int remote_find_owner(struct core *core, const char *session_id, char ret_node_id[ID_SIZE],
                      struct error *err);

/* The keeper's counters, wherever it is, or NULL if it has not given them by the deadline. */
json_t *session_status(const struct core *core, const struct session *session, int64_t deadline);

/* Each is the function of that name, run on that node. */
int remote_session_stop(struct core *core, const char *node_id, const char *session_id,
                        enum stop_kind kind, struct error *err);
int remote_session_is_running(struct core *core, const char *node_id, const char *session_id,
                              struct error *err);
int remote_capture_live(struct core *core, struct session *session, struct live_capture *capture,
                        struct snapshot *ret, struct error *err);
int remote_drive_capture(struct core *core, const struct attachment *writer, struct error *err);

/* A node that is not reached is marked, and reads all its rules anew when it sees that. */
int remote_firewall_sync(struct core *core, const char *node_id, const char *sandbox_id,
                         struct error *err);

/* These only hasten what happens anyway, so a failure is ignored. */
void remote_ports_close_removed(struct core *core, const char *node_id, const char *before,
                                const char *after);
void remote_sessions_sweep(struct core *core, const char *node_id, json_t *session_ids);
void remote_lease_hasten(struct core *core, const char *node_id);
