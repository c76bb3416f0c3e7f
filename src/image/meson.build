library_sources += files('assets.c', 'initramfs.c')
