library_sources += files(
  'approvals.c', 'capture.c', 'catch_up.c', 'commands.c', 'drives.c', 'fallback.c',
  'firewall_sync.c', 'forks.c', 'live.c', 'mounts.c', 'mounts_config.c', 'origin.c', 'ports.c',
  'processes.c', 'recovery.c', 'redact.c', 'regions.c', 'remote.c', 'retention.c', 'sandboxes.c',
  'session_start.c', 'sessions.c', 'settle.c', 'sources.c', 'stranded.c', 'tags.c', 'traffic.c',
  'wishes.c',
)
