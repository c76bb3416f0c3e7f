library_sources += files(
  'access.c', 'admission.c', 'approval.c', 'approvals.c', 'archive_export.c', 'archive_import.c',
  'audit.c', 'blueprints.c', 'capture.c', 'chains.c', 'chores.c', 'commands.c', 'compaction.c',
  'compaction_fold.c', 'compaction_merge.c', 'compaction_plan.c', 'core.c', 'disk_level.c',
  'drives.c', 'entries.c', 'firewall.c', 'firewall_sync.c', 'forks.c', 'health.c', 'heap.c',
  'holds.c', 'host.c', 'image_guard.c', 'image_names.c', 'image_resolve.c', 'image_rules.c',
  'images.c', 'injection.c', 'isolation.c', 'jobs.c', 'keepers.c', 'layers.c', 'layers_check.c',
  'layers_draft.c', 'layers_pins.c', 'layers_tool.c', 'lineage.c', 'live.c', 'machine_cgroups.c',
  'managed.c', 'mounts.c', 'mounts_config.c', 'networks.c', 'origin.c', 'overlap.c', 'pipes.c',
  'policies.c', 'pool.c', 'pool_demand.c', 'ports.c', 'process_request.c', 'processes.c',
  'projects.c', 'pulls.c', 'quotas.c', 'recovery.c', 'redact.c', 'retention.c', 'review_changes.c',
  'review_diff.c', 'review_dump.c', 'sandboxes.c', 'scrape.c', 'scratch.c', 'secrets.c',
  'session_start.c', 'sessions.c', 'settle.c', 'sign_ins.c', 'signer.c', 'snapshots.c', 'sources.c',
  'stats.c', 'suggestion.c', 'tags.c', 'traffic.c', 'upkeep_check.c', 'upkeep_collect.c',
  'upkeep_measure.c', 'upkeep_query.c', 'uplink.c', 'usage.c', 'vault.c', 'webhooks.c', 'wishes.c',
)
subdir('cluster')
subdir('replicas')
subdir('shared')
