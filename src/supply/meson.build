library_sources += files(
  'blueprints.c', 'image_names.c', 'image_resolve.c', 'launch.c', 'pool.c', 'pool_demand.c',
  'pulls.c', 'scratch.c',
)
