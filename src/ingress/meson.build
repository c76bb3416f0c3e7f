library_sources += files('ingress.c')
