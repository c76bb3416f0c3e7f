/* Who a process in the guest runs as, where, and with what environment. */
#pragma once

#include "base/json.h"

/* What a caller asks for. Only `command` is required. */
struct process_wish {
    const char *command;
    const json_t *args; /* strings */
    const char *cwd;
    const json_t *env; /* strings by name */
    bool sudo;
    bool attach_stdin;
    int64_t timeout_ms;
    bool is_tool;          /* `command` is one of wire/tools.h */
    int64_t terminal_size; /* columns << 16 | rows, or 0 for pipes */
};

/*
 * Returns the members that a keeper needs. The environment is the image's, then the sandbox's,
 * then the caller's; nothing of the host's is in it.
 */
json_t *process_request(const json_t *image_config, const json_t *sandbox_env,
                        const struct process_wish *wish);
