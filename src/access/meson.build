library_sources += files(
  'access.c', 'approval.c', 'audit.c', 'audit_ship.c', 'audit_table.c', 'grants.c', 'projects.c',
  'questions.c', 'sign_ins.c', 'webhooks.c',
)
