library_sources += files(
  'dial.c', 'egress.c', 'journal.c', 'lookup.c', 'network.c', 'requests.c', 'token.c', 'workers.c',
)
