library_sources += files(
  'channel.c', 'commands.c', 'link.c', 'main.c', 'pipes.c', 'ports.c', 'record.c', 'session.c', 'start.c',
)
