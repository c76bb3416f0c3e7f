library_sources += files(
  'access.c', 'admission.c', 'audit.c', 'chores.c', 'commands.c', 'core.c', 'host.c', 'keepers.c',
  'pipes.c', 'pool.c', 'ports.c', 'process_request.c', 'processes.c', 'projects.c', 'quotas.c',
  'recovery.c', 'redact.c', 'sandboxes.c', 'secrets.c', 'sessions.c', 'settle.c', 'snapshots.c', 'sources.c',
  'tags.c', 'usage.c', 'webhooks.c',
)
