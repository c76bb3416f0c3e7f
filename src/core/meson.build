library_sources += files(
  'attachments.c', 'disk_level.c', 'errand.c', 'holds.c', 'host.c', 'isolation.c', 'jobs.c',
  'keepers.c', 'machine_cgroups.c', 'managed.c', 'pipes.c', 'process_request.c', 'redact.c',
  'secrets.c', 'upkeep_query.c', 'uplink.c',
)
