library_sources += files(
  'approval_routes.c', 'archive_routes.c', 'backup_routes.c', 'body.c', 'body_share.c', 'browser.c',
  'call.c', 'command_routes.c', 'config.c', 'dashboard_routes.c', 'download.c', 'drive_routes.c',
  'fields.c', 'file_routes.c', 'forward.c', 'image_routes.c', 'issuer_routes.c', 'lists.c',
  'monitor_routes.c', 'network_routes.c', 'node_routes.c', 'output.c', 'owners.c', 'placing.c',
  'project_routes.c', 'review_routes.c', 'router.c', 'routes.c', 'sandbox_routes.c',
  'secret_routes.c', 'server_routes.c', 'session_routes.c', 'shapes.c', 'snapshot_routes.c',
  'terminal.c', 'terminal_routes.c', 'token_routes.c', 'traffic_routes.c', 'upkeep_routes.c',
)
