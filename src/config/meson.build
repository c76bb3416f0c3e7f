library_sources += files('home.c', 'keyfile.c', 'settings.c')
