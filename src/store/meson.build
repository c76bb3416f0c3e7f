library_sources += files('copy.c', 'db.c', 'migrations.c', 'page.c', 'rows.c')
