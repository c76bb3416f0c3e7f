#pragma once

#include "core/core.h"
#include "core/process_request.h"

/*
 * Makes a keeper's request for a process in a running session. If `ret_for_log` is given, it gets
 * the command and its arguments without their secrets.
 */
json_t *process_compose(struct core *core, const struct session *session,
                        const struct process_wish *wish, json_t **ret_for_log, struct error *err);
