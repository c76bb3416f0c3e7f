library_sources += files('netlink.c', 'proxy.c', 'routes.c', 'ruleset.c', 'segment.c')
