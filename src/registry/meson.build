library_sources += files(
  'auth.c', 'challenge.c', 'credentials.c', 'fetch.c', 'location.c', 'reference.c', 'repository.c',
  'transport.c',
)
