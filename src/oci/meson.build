library_sources += files(
  'accounts.c', 'archive.c', 'build.c', 'config.c', 'content.c', 'layer.c', 'managed.c',
  'manifest.c', 'meter.c', 'pack.c', 'source.c', 'spool.c', 'tool.c', 'tree.c',
)
