library_sources += files(
  'archive.c', 'compression.c', 'fuse.c', 'hash.c', 'loop.c', 'qcow2.c', 'reader.c', 'server.c',
  'sparse.c', 'stack.c', 'tool.c', 'volume.c', 'workspace.c',
)
