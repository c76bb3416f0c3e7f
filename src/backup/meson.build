library_sources += files(
  'backup.c', 'format.c', 'moment.c', 'reader.c', 'restore.c', 'running.c', 'staging.c', 'writer.c',
)
