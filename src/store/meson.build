library_sources += files(
  'copy.c', 'db.c', 'libpq.c', 'migrations.c', 'page.c', 'postgres.c', 'postgres_dialect.c',
  'postgres_link.c', 'rows.c', 'sqlite.c', 'statements.c', 'transfer.c',
)
