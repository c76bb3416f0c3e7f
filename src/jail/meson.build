library_sources += files('cgroup.c', 'filter.c', 'jail.c', 'root.c', 'tool.c')
