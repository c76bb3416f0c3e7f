#pragma once

#include "api/call.h"

/* sandbox_routes.c */
call_handler handle_sandbox_create, handle_sandbox_list, handle_sandbox_get, handle_sandbox_delete;

/* session_routes.c */
call_handler handle_session_get, handle_session_stop, handle_session_extend;

/* command_routes.c */
call_handler handle_command_start, handle_command_get, handle_command_logs, handle_command_kill,
    handle_command_stdin;

/* server_routes.c */
call_handler handle_server_status;
