library_sources += files('cgroup.c', 'filter.c', 'jail.c', 'tool.c')
