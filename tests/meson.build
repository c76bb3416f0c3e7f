# Not sanitized, since it runs itself in a jail.
executable(
  'image_builder', 'e2e/image_builder.c',
  include_directories: src, link_with: library, dependencies: libraries, build_by_default: false,
)

# tests/e2e/jail-probe.test.mjs builds and drives these two.
executable('jail_probe', 'e2e/jails/probe.c', build_by_default: false)
executable(
  'probed_sandlot', '../src/cli/main.c', 'e2e/jails/probed.c',
  include_directories: src, link_with: library, link_args: '-Wl,--wrap=jail_start',
  dependencies: libraries, build_by_default: false,
)

cmocka = dependency('cmocka', version: '>= 1.1.5', required: false)
if not cmocka.found()
  test(
    'cmocka-is-installed', find_program('sh'),
    args: ['-c', 'echo "The unit tests need cmocka 1.1.5 or later; make test installs it."; exit 1'],
  )
  subdir_done()
endif

# A report needs only line numbers, and the rest would slow each of the tests' links.
sanitize = [
  '-fsanitize=address,undefined', '-fno-sanitize-recover=all', '-fno-omit-frame-pointer', '-g1',
]

sanitized = static_library(
  'sanitized', library_sources,
  include_directories: src, c_args: sanitize + embed_args, dependencies: libraries,
  override_options: ['optimization=1'], build_by_default: false,
)

subdir('fuzz')

subjects = [
  'address', 'args', 'broker_h1', 'broker_request', 'bucket', 'buf', 'cache', 'cbor', 'client',
  'compaction', 'config', 'container_filter', 'crypto', 'decide', 'dns', 'docker_config', 'egress',
  'encoding', 'entries', 'exchange', 'extract', 'fields', 'file', 'filter', 'flow_property',
  'hello', 'http', 'injection', 'json', 'keeper_commands', 'lease', 'metric', 'name', 'oci',
  'output', 'packed', 'packet', 'peers', 'placement', 'policy', 'pool_demand', 'process_request',
  'proxy', 'qcow2', 'qmp', 'record', 'redact', 'reference', 'regex', 'review_changes', 'rules',
  'rules_property', 's3', 'samples', 'stack', 'store', 'tar', 'text', 'url', 'volume', 'websocket',
  'wire',
]
foreach subject : subjects
  program = executable(
    subject + '_test', 'unit' / subject + '_test.c',
    include_directories: src, c_args: sanitize, link_args: sanitize, link_with: sanitized,
    dependencies: libraries + cmocka, override_options: ['optimization=0'], build_by_default: false,
  )
  test(subject, program, suite: 'unit', timeout: 120)
endforeach

subdir('sanitizers')

# tests/clients/broker/rig.mjs builds and drives it.
executable(
  'broker_host', 'clients/broker/host.c',
  include_directories: src, c_args: sanitize, link_args: sanitize, link_with: sanitized,
  dependencies: libraries, override_options: ['optimization=0'], build_by_default: false,
)

# tests/cluster/objects.test.mjs builds and drives it.
executable(
  'bucket_client', 'cluster/bucket_client.c',
  include_directories: src, link_with: library, dependencies: libraries, build_by_default: false,
)
