library_sources += files('conn.c', 'reply.c', 'request.c', 'tcp.c', 'tls.c', 'websocket.c')
