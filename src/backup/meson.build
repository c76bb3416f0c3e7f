library_sources += files(
  'archive_export.c', 'archive_import.c', 'backup.c', 'format.c', 'moment.c', 'reader.c',
  'restore.c', 'running.c', 'staging.c', 'writer.c',
)
