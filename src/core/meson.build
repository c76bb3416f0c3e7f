library_sources += files(
  'access.c', 'admission.c', 'audit.c', 'chores.c', 'commands.c', 'core.c', 'firewall.c',
  'firewall_sync.c', 'holds.c', 'host.c', 'injection.c', 'keepers.c', 'networks.c', 'overlap.c',
  'pipes.c', 'policies.c', 'pool.c', 'ports.c', 'process_request.c', 'processes.c', 'projects.c',
  'quotas.c', 'recovery.c', 'redact.c', 'sandboxes.c', 'secrets.c', 'session_start.c', 'sessions.c',
  'settle.c', 'signer.c', 'snapshots.c', 'sources.c', 'suggestion.c', 'tags.c', 'traffic.c',
  'uplink.c', 'usage.c', 'vault.c', 'webhooks.c', 'wishes.c',
)
