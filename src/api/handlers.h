#pragma once

#include "api/call.h"

/* sandbox_routes.c */
call_handler handle_sandbox_create, handle_sandbox_list, handle_sandbox_get, handle_sandbox_update,
    handle_sandbox_delete, handle_sandbox_fork;

/* snapshot_routes.c */
call_handler handle_snapshot_take, handle_snapshot_list, handle_snapshot_tree, handle_snapshot_get,
    handle_snapshot_delete;

/* session_routes.c */
call_handler handle_session_list, handle_session_get, handle_session_stop, handle_session_extend,
    handle_session_policy;

/* command_routes.c */
call_handler handle_command_start, handle_command_list, handle_command_get, handle_command_logs,
    handle_command_kill, handle_command_stdin;

/* file_routes.c */
call_handler handle_file_write, handle_file_read, handle_file_list, handle_file_mkdir;

/* terminal_routes.c */
call_handler handle_terminal_ticket, handle_terminal_connect;

/* server_routes.c */
call_handler handle_health, handle_status, handle_usage, handle_audit;

/* project_routes.c */
call_handler handle_team_list, handle_team_create, handle_team_delete, handle_project_list,
    handle_project_create, handle_project_get, handle_project_update, handle_project_delete;

/* token_routes.c */
call_handler handle_token_list, handle_token_create, handle_token_revoke;

/* secret_routes.c */
call_handler handle_secret_list, handle_secret_set, handle_secret_delete;

/* network_routes.c */
call_handler handle_network_list, handle_network_create, handle_network_get, handle_network_update,
    handle_network_delete;

/* traffic_routes.c */
call_handler handle_network_log, handle_network_suggestion;

/* issuer_routes.c */
call_handler handle_issuer_keys, handle_issuer_configuration;

/* dashboard_routes.c */
call_handler handle_dashboard_file, handle_dashboard_link, handle_sign_in, handle_sign_out;

/* approval_routes.c */
call_handler handle_approval_ask, handle_approval_list, handle_approval_get, handle_approval_answer,
    handle_approval_withdraw;

/* monitor_routes.c */
call_handler handle_healthz, handle_metrics, handle_stats, handle_sandbox_stats;

/* backup_routes.c */
call_handler handle_backup;
