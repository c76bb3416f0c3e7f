library_sources += files(
  'cgroup.c', 'container.c', 'container_filter.c', 'container_root.c', 'filter.c', 'ids.c',
  'jail.c', 'root.c', 'tool.c',
)
