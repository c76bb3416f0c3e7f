library_sources += files('authority.c', 'certificate.c')
