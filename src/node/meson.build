library_sources += files(
  'chores.c', 'drain.c', 'gauges.c', 'health.c', 'heap.c', 'joining.c', 'membership.c', 'renewal.c',
  'scrape.c', 'shared.c', 'startup.c',
)
