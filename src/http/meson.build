library_sources += files(
  'collector.c', 'conn.c', 'envelope.c', 'exchange.c', 'field_list.c', 'heads.c', 'outbound.c',
  'reply.c', 'request.c', 'tcp.c', 'tls.c', 'websocket.c',
)
