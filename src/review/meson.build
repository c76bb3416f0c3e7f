library_sources += files('entries.c', 'review_changes.c', 'review_diff.c', 'review_dump.c')
