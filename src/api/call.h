/* One authenticated request on its way through a handler. */
#pragma once

#include "core/core.h"
#include "http/conn.h"

#define CALL_PARAMS_MAX 2

struct call {
    struct core *core;
    struct http_conn *conn;
    struct project project;              /* the token's */
    const char *params[CALL_PARAMS_MAX]; /* the route's wildcards */
    json_t *query;                       /* strings by name */
    json_t *body;                        /* an object; empty if none was sent */
};

/* A handler either replies, or fails having sent nothing. */
typedef int call_handler(struct call *call, struct error *err);

/* Takes `value`. Returns 0, so that a handler can end with it. */
int call_reply(struct call *call, json_t *value);

/* Takes `details`, which join the code and message and may be NULL. */
void call_reply_error(struct http_conn *conn, const struct error *err, json_t *details);

const char *call_query(const struct call *call, const char *name);
int call_query_flag(const struct call *call, const char *name, bool *ret, struct error *err);

/* A project that the caller names, by id or name, must be the token's. NULL is fine. */
int call_check_project(const struct call *call, const char *project, struct error *err);

/* The session that the first wildcard names. */
int call_session(const struct call *call, struct session *ret, struct error *err);
