library_sources += files('db.c', 'migrations.c', 'page.c', 'rows.c')
