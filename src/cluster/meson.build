library_sources += files(
  'arrears.c', 'calls.c', 'identity.c', 'lease.c', 'notes.c', 'roster.c', 'survey.c', 'turns.c',
  'vigil.c',
)
