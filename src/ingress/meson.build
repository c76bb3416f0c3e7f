library_sources += files('exchange.c', 'heads.c', 'ingress.c')
