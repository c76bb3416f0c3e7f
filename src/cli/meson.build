library_sources += files(
  'admin_verbs.c', 'args.c', 'attach.c', 'completion.c', 'config_verbs.c', 'connection.c',
  'copy_verb.c', 'daemon_verbs.c', 'doctor_verb.c', 'env_verb.c', 'extract.c', 'help.c', 'ignore.c',
  'list_verbs.c', 'listing.c', 'login_verbs.c', 'logs_verb.c', 'output.c', 'progress.c',
  'report_verbs.c', 'run_verbs.c', 'sandbox_flags.c', 'sandbox_verbs.c', 'sandboxes.c', 'signals.c',
  'suggest.c', 'terminal.c', 'transfer.c', 'values.c', 'verbs.c', 'walk.c',
)
