library_sources += files('client.c', 'stream.c')
