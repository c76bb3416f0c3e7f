library_sources += files('certificates.c', 'connections.c', 'daemon.c', 'listeners.c')
