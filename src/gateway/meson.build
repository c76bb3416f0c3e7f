library_sources += files(
  'brokering.c', 'connections.c', 'datagrams.c', 'decide.c', 'dns.c', 'flow.c', 'hello.c',
  'inspect.c', 'judge.c', 'keeper.c', 'main.c', 'names.c', 'packet.c', 'postgres.c', 'relay.c',
  'report.c', 'resolver.c',
)
