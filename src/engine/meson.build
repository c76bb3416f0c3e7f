library_sources += files(
  'agent_calls.c', 'console.c', 'disk_server.c', 'firecracker.c', 'firecracker_api.c',
  'firecracker_config.c', 'guest_kernel.c', 'machine.c', 'programs.c', 'qemu.c', 'qemu_args.c',
  'qemu_disks.c', 'qmp.c',
)
