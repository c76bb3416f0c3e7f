library_sources += files(
  'buf.c', 'cache.c', 'cbor.c', 'crypto.c', 'encoding.c', 'error.c', 'ext4.c', 'file.c', 'io.c',
  'json.c', 'log.c', 'process.c', 'text.c', 'thread.c',
)
