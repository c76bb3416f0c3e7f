library_sources += files(
  'admission.c', 'placement.c', 'quotas.c', 'readings.c', 'stats.c', 'usage.c',
)
