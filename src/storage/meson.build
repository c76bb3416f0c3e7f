library_sources += files(
  'chains.c', 'compaction.c', 'compaction_fold.c', 'compaction_merge.c', 'compaction_plan.c',
  'images.c', 'layers.c', 'layers_check.c', 'layers_draft.c', 'layers_pins.c', 'layers_tool.c',
  'lineage.c', 'mountable.c', 'replica_cache.c', 'replica_collect.c', 'replica_errand.c',
  'replica_fetch.c', 'replica_ledger.c', 'replica_logs.c', 'replica_marker.c', 'replica_mend.c',
  'replica_transfers.c', 'replica_uploads.c', 'replicas.c', 'snapshots.c',
)
