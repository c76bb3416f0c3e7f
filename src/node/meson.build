library_sources += files(
  'chores.c', 'cluster_chores.c', 'drain.c', 'gauges.c', 'health.c', 'heap.c', 'joining.c',
  'membership.c', 'renewal.c', 'scrape.c', 'startup.c',
)
