library_sources += files(
  'auth.c', 'credentials.c', 'fetch.c', 'reference.c', 'repository.c', 'transport.c',
)
