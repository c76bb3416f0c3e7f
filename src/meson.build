# Folders in their order: each may include only those before it.
library_sources = []
foreach folder : [
  'base', 'wire', 'http', 'peer', 'config', 'metrics', 'jail', 'disk', 'store', 'objects', 'image',
  'policy', 'net', 'oci', 'registry', 'engine', 'template', 'broker', 'gateway', 'egress', 'keeper',
  'core', 'cluster', 'access', 'firewall', 'capacity', 'storage', 'supply', 'sandbox', 'review',
  'upkeep', 'node', 'backup', 'dashboard', 'api', 'ingress', 'daemon', 'client', 'mcp', 'cli',
]
  subdir(folder)
endforeach

library_sources += custom_target(
  output: 'embedded-files.h',
  input: [
    agent, '../clients/node/domain.cjs', '../clients/node/index.cjs', '../clients/node/index.d.cts',
    '../clients/node/package.json', '../clients/node/preload.cjs',
    '../clients/node/proxy.cjs', '../clients/node/proxy.d.cts', '../clients/python/sandlot/proxy.py',
    '../clients/python/pyproject.toml', '../clients/python/sandlot/__init__.py',
    '../clients/python/sandlot/py.typed', '../clients/python/sitecustomize.py',
    '../clients/node/README.md', '../clients/python/README.md', '../LICENSE',
    'image/build-image.sh', 'image/build-kernel.sh', 'image/debian.sh',
  ],
  command: ['touch', '@OUTPUT@'],
)
embed_args = ['-Wa,-I' + meson.project_source_root(), '-Wa,-I' + meson.project_build_root()]

llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  llhttp = cc.find_library('llhttp', has_headers: 'llhttp.h', required: false)
endif
if not llhttp.found()
  # Debian 12 and Ubuntu 24.04 ship it only as C source, in node-llhttp.
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_headers,
    link_with: static_library(
      'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
      include_directories: llhttp_headers, c_args: hardening + ['-w', '-DLLHTTP_STRICT_MODE=1'],
    ),
  )
endif

libraries = [
  llhttp,
  dependency('jansson', version: '>= 2.13'),
  dependency('openssl', version: '>= 3.0'),
  dependency('libnghttp2'),
  dependency('libpcre2-8'),
  dependency('libseccomp'),
  dependency('libzstd'),
  dependency('sqlite3'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('wslay', has_headers: 'wslay/wslay.h'),
]
