library_sources += files('home.c', 'keyfile.c', 'service.c', 'settings.c')
