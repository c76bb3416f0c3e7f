/* One request on its way through a handler. */
#pragma once

#include "api/body_share.h"
#include "core/core.h"
#include "http/conn.h"

#define CALL_PARAMS_MAX 2
/* For a client or a guest that has stopped moving a file or a terminal's output. */
#define CALL_STALL_MS 300000

struct call {
    struct core *core;
    struct http_conn *conn;
    struct token token;
    bool is_signed_in;                   /* the dashboard acts for the token */
    struct project project;              /* that it acts in */
    struct session session;              /* if the route names one */
    struct snapshot snapshot;            /* the same; it may be a deleted one */
    const char *params[CALL_PARAMS_MAX]; /* the route's wildcards */
    json_t *query;                       /* strings by name */
    json_t *body;                        /* an object; empty if none was sent */
    struct body_share body_share;
    int64_t retry_after_s;      /* for a 429 or 503 */
    bool is_answered_elsewhere; /* by another node, which also counts and logs it */
};

/* A handler either replies, or fails having sent nothing. */
typedef int call_handler(struct call *call, struct error *err);

/* Takes `value`. Returns 0, so that a handler can end with it. */
int call_reply(struct call *call, json_t *value);

/* Waits some seconds at most. Returns 1 with the reply, 0 if there is none yet, or -1. */
typedef int call_poller(void *context, json_t **ret);

/* For a long wait: sends the headers, and then white space, with which JSON may begin. */
void call_reply_when_ready(struct call *call, call_poller *poller, void *context);

/* Takes `details`, which join the code and message and may be NULL. */
void call_reply_error(const struct call *call, const struct error *err, json_t *details);

/* Returns the secret in the Authorization header, or NULL. */
const char *call_bearer(const struct call *call, struct error *err);

const char *call_query(const struct call *call, const char *name);
/* Each leaves `*ret` alone if the parameter is absent. */
int call_query_flag(const struct call *call, const char *name, bool *ret, struct error *err);
int call_query_int(const struct call *call, const char *name, int64_t min, int64_t max,
                   int64_t *ret, struct error *err);

/* A report covers the project that the call names, or else all that its token reaches. */
bool call_names_project(const struct call *call);
bool call_covers(const struct call *call, const struct project *project);
/* Returns an object whose keys are the ids of those projects, or NULL. */
json_t *call_covered_ids(const struct call *call, struct error *err);

int call_require_write(const struct call *call, struct error *err);

/* Logs what is about to be done. Takes `details`, which may be NULL. */
int call_audit(const struct call *call, const char *action, json_t *details, struct error *err);

/* Logs what has been done, which a failure to log cannot undo. */
void call_audit_done(const struct call *call, const char *action, json_t *details);

/*
 * For a change that running sessions must take: logs it if it was stored, as it is even when one of
 * them failed. Takes `details`, and passes `result` on.
 */
int call_audit_synced(const struct call *call, const char *action, json_t *details, int result,
                      const struct error *err);
