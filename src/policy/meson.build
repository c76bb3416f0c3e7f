library_sources += files(
  'address.c', 'describe.c', 'match.c', 'matcher.c', 'name.c', 'policy.c', 'regex.c', 'rules.c',
  'shape.c', 'special.c', 'target.c',
)
