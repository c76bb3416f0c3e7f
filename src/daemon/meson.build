library_sources += files('connections.c', 'daemon.c', 'listeners.c')
