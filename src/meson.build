# Folders in their order: each may include only those above it.
library_sources = files(
  'base/buf.c', 'base/cache.c', 'base/cbor.c', 'base/crypto.c', 'base/encoding.c', 'base/error.c',
  'base/file.c', 'base/io.c', 'base/json.c', 'base/log.c', 'base/process.c', 'base/text.c',
  'base/thread.c',
  'wire/agent.c', 'wire/frame.c', 'wire/tar.c',
  'http/conn.c', 'http/reply.c', 'http/request.c', 'http/tcp.c', 'http/tls.c', 'http/websocket.c',
  'config/home.c', 'config/keyfile.c', 'config/settings.c',
  'jail/cgroup.c', 'jail/filter.c', 'jail/jail.c',
  'disk/qcow2.c', 'disk/workspace.c',
  'store/db.c', 'store/migrations.c', 'store/page.c', 'store/rows.c',
  'image/assets.c', 'image/initramfs.c',
  'engine/agent_calls.c', 'engine/machine.c', 'engine/qemu.c', 'engine/qemu_args.c', 'engine/qmp.c',
  'template/probe.c', 'template/template.c',
  'keeper/channel.c', 'keeper/commands.c', 'keeper/link.c', 'keeper/main.c', 'keeper/pipes.c',
  'keeper/record.c', 'keeper/session.c', 'keeper/start.c',
  'core/access.c', 'core/admission.c', 'core/audit.c', 'core/chores.c', 'core/commands.c',
  'core/core.c', 'core/host.c', 'core/keepers.c', 'core/pipes.c', 'core/pool.c',
  'core/process_request.c', 'core/processes.c', 'core/projects.c', 'core/quotas.c',
  'core/recovery.c', 'core/redact.c', 'core/sandboxes.c', 'core/secrets.c', 'core/sessions.c',
  'core/settle.c', 'core/snapshots.c', 'core/tags.c', 'core/usage.c', 'core/webhooks.c',
  'api/call.c', 'api/command_routes.c', 'api/config.c', 'api/fields.c', 'api/file_routes.c',
  'api/lists.c', 'api/output.c', 'api/project_routes.c', 'api/router.c', 'api/routes.c',
  'api/sandbox_routes.c', 'api/server.c', 'api/server_routes.c', 'api/session_routes.c',
  'api/shapes.c', 'api/terminal.c', 'api/terminal_routes.c', 'api/token_routes.c',
  'daemon/daemon.c', 'daemon/listeners.c',
  'client/client.c', 'client/stream.c',
  'cli/admin_verbs.c', 'cli/args.c', 'cli/attach.c', 'cli/completion.c', 'cli/config_verbs.c',
  'cli/connection.c', 'cli/copy_verb.c', 'cli/daemon_verbs.c', 'cli/doctor_verb.c',
  'cli/env_verb.c', 'cli/extract.c', 'cli/help.c', 'cli/ignore.c', 'cli/list_verbs.c',
  'cli/listing.c', 'cli/login_verbs.c', 'cli/logs_verb.c', 'cli/output.c', 'cli/progress.c',
  'cli/report_verbs.c', 'cli/run_verbs.c', 'cli/sandbox_flags.c', 'cli/sandbox_verbs.c',
  'cli/sandboxes.c', 'cli/signals.c', 'cli/suggest.c', 'cli/terminal.c', 'cli/transfer.c',
  'cli/values.c', 'cli/verbs.c', 'cli/walk.c',
)

library_sources += custom_target(
  output: 'embedded-files.h',
  input: [
    agent, '../clients/node/index.cjs', '../clients/node/index.d.cts',
    '../clients/node/package.json', '../clients/node/preload.cjs',
    '../clients/python/pyproject.toml', '../clients/python/sandlot/__init__.py',
    '../clients/python/sandlot/py.typed', '../clients/python/sitecustomize.py',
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
  dependency('libseccomp'),
  dependency('sqlite3'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('wslay', has_headers: 'wslay/wslay.h'),
]
