library_sources += files('daemon.c', 'listeners.c')
