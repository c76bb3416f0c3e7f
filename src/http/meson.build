library_sources += files(
  'collector.c', 'conn.c', 'reply.c', 'request.c', 'tcp.c', 'tls.c', 'websocket.c',
)
