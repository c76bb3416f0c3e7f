library_sources += files(
  'calls.c', 'command_tools.c', 'consent.c', 'excerpt.c', 'file_tools.c', 'holdings.c', 'janitor.c',
  'pinned.c', 'sandbox_tools.c', 'schema.c', 'server.c', 'tools.c', 'transport.c',
)
