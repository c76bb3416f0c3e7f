library_sources += files(
  'agent_calls.c', 'console.c', 'container.c', 'container_disks.c', 'container_freeze.c',
  'container_mounts.c', 'container_view.c', 'disk_server.c', 'firecracker.c', 'firecracker_api.c',
  'firecracker_config.c', 'guest_kernel.c', 'machine.c', 'programs.c', 'qemu.c', 'qemu_args.c',
  'qemu_disks.c', 'qmp.c',
)
