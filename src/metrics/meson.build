library_sources += files('counters.c', 'metric.c')
