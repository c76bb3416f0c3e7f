library_sources += files('probe.c', 'template.c')
