library_sources += files(
  'firewall.c', 'injection.c', 'networks.c', 'overlap.c', 'policies.c', 'signer.c', 'suggestion.c',
  'vault.c',
)
