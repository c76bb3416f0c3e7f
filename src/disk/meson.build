library_sources += files('qcow2.c', 'workspace.c')
