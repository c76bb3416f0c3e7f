library_sources += files(
  'archive.c', 'hash.c', 'qcow2.c', 'reader.c', 'sparse.c', 'stack.c', 'tool.c', 'workspace.c',
)
