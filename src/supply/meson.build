library_sources += files(
  'blueprints.c', 'image_guard.c', 'image_names.c', 'image_resolve.c', 'image_rules.c', 'launch.c',
  'managed_names.c', 'pool.c', 'pool_demand.c', 'pulls.c', 'scratch.c',
)
