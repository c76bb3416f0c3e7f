library_sources += files(
  'attachments.c', 'disk_level.c', 'findings.c', 'holds.c', 'host.c', 'isolation.c', 'jobs.c',
  'keepers.c', 'machine_cgroups.c', 'pipes.c', 'process_request.c', 'secrets.c', 'uplink.c',
)
