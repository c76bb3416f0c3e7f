library_sources += files('upkeep_check.c', 'upkeep_collect.c', 'upkeep_measure.c')
