/* A daemon's core with a real store. It is closing, so it starts no machine and no job. */
#pragma once

#include "core/core.h"
#include "http/conn.h"

extern struct core server;
extern struct buf server_admin_secret;

void server_open(void);

/* Puts back the stopped sandbox "box", whose session is "ses_1". */
void server_reset(void);

/* Answers the request whose head has been read, and checks the answer. Returns its status. */
int server_answer(struct http_conn *conn);
