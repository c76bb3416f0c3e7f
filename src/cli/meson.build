library_sources += files(
  'admin_verbs.c', 'archive_verbs.c', 'args.c', 'attach.c', 'backup_verbs.c', 'bulk.c',
  'collection.c', 'completion.c', 'config_verbs.c', 'connection.c', 'copy_verb.c', 'daemon_verbs.c',
  'dashboard_verb.c', 'diff_verb.c', 'doctor_cluster.c', 'doctor_isolation.c', 'doctor_verb.c',
  'drive_verbs.c', 'env_verb.c', 'exec_verbs.c', 'extract.c', 'help.c', 'ignore.c', 'image_verbs.c',
  'images.c', 'list_verbs.c', 'listing.c', 'login_verbs.c', 'logs_verb.c', 'mcp_verb.c',
  'network_verbs.c', 'node_verbs.c', 'output.c', 'policy_file.c', 'progress.c', 'prompt.c',
  'report_verbs.c', 'run_verbs.c', 'sandbox_flags.c', 'sandbox_verbs.c', 'sandboxes.c',
  'secret_verbs.c', 'signals.c', 'snapshot_verbs.c', 'storage_verbs.c', 'suggest.c', 'target.c',
  'terminal.c', 'top_readings.c', 'top_screen.c', 'top_verb.c', 'traffic_verbs.c', 'transfer.c',
  'tree_verb.c', 'values.c', 'verbs.c', 'walk.c',
  'migrate_verb.c', 'migration.c',
)
