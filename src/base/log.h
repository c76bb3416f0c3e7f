/* Lines on stderr: plain for a person at a terminal, with the time once a daemon is serving. */
#pragma once

#include "base/json.h"

void log_use_timestamps(void);
/* Each line is then a JSON object. */
void log_use_json(void);

void log_line(const char *format, ...) PRINTF(1, 2);

/*
 * A line for the record, with `fields`, which it takes. Until the daemon serves it is held back,
 * since stderr may be that of a verb which only wanted a daemon.
 */
void log_event(const char *message, json_t *fields);

/* This thread's lines carry that request's id from now on, or for NULL none. It is not copied. */
void log_set_request(const char *id);
const char *log_request(void);
