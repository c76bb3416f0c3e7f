library_sources += files(
  'calls.c', 'command_tools.c', 'consent.c', 'excerpt.c', 'file_tools.c', 'holdings.c',
  'janitor.c', 'pinned.c', 'port_tool.c', 'run_tool.c', 'sandbox_tools.c', 'schema.c', 'server.c',
  'snapshot_tools.c', 'started.c', 'tools.c', 'transport.c',
)
