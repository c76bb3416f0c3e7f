library_sources += files(
  'agent_calls.c', 'machine.c', 'qemu.c', 'qemu_args.c', 'qemu_disks.c', 'qmp.c',
)
