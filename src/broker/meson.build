library_sources += files(
  'apply.c', 'authority.c', 'back_h1.c', 'back_h2.c', 'broker.c', 'certificate.c', 'conduit.c',
  'exchange.c', 'fields.c', 'front_h1.c', 'front_h2.c', 'guest_tls.c', 'h1_read.c', 'h1_write.c',
  'h2.c', 'message.c', 'recent.c', 'screen.c', 'spares.c', 'trust.c', 'upstream.c',
  'upstream_tls.c', 'upstreams.c',
)
