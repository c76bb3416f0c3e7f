library_sources += files('agent.c', 'frame.c', 'tar.c')
