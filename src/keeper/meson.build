library_sources += files(
  'channel.c', 'commands.c', 'disks.c', 'intake.c', 'lease.c', 'link.c', 'listener.c', 'main.c',
  'pipes.c', 'ports.c', 'record.c', 'result.c', 'samples.c', 'seal.c', 'session.c', 'start.c',
)
