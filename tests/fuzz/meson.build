fuzz_targets = [
  'agent', 'config', 'dns', 'export', 'hello', 'jailed', 'layer', 'manifest', 'policy', 'proxied',
  'request', 'services', 'token',
]

fuzz_inputs = files('support/corpus.c')
fuzz_support = files('support/fuzz.c', 'support/server.c', 'support/tar_sums.c')
# Functions that a target has its own of.
replaced = {
  'jailed': '-Wl,--wrap=dial_address,--wrap=dial_name,--wrap=lookup_addresses,--wrap=lookup_records',
  'proxied': '-Wl,--wrap=tls_read,--wrap=tls_write',
}

# The build of scripts/fuzz.sh.
if get_option('fuzz')
  coverage = ['-fsanitize=fuzzer-no-link']
  fuzzed = static_library(
    'fuzzed', library_sources,
    include_directories: src, c_args: sanitize + coverage + embed_args, dependencies: libraries,
  )
  driver = static_library(
    'driver', fuzz_support, 'support/libfuzzer.c', 'support/mutate_json.c',
    include_directories: src, c_args: sanitize, dependencies: libraries,
  )
  foreach name : fuzz_targets
    executable(
      name, name + '.c',
      include_directories: src, c_args: sanitize,
      link_args: sanitize + '-fsanitize=fuzzer' + replaced.get(name, []),
      link_with: [driver, fuzzed], dependencies: libraries,
    )
  endforeach
  executable(
    'corpus_tool', 'support/corpus_tool.c', fuzz_inputs,
    include_directories: src, link_args: sanitize, link_with: fuzzed, dependencies: libraries,
  )
  subdir_done()
endif

# Never built here, but so the linter knows how to.
static_library(
  'fuzz_only', 'support/corpus_tool.c', 'support/libfuzzer.c', 'support/mutate_json.c',
  include_directories: src, dependencies: libraries, build_by_default: false,
)

fuzz_sources = []
foreach name : fuzz_targets
  fuzz_sources += name + '.c'
endforeach
replay = executable(
  'replay', 'support/replay.c', fuzz_inputs, fuzz_support, fuzz_sources,
  include_directories: src, c_args: sanitize,
  link_args: sanitize + replaced['jailed'] + replaced['proxied'],
  link_with: sanitized, dependencies: libraries, override_options: ['optimization=0'],
  build_by_default: false,
)
foreach name : fuzz_targets
  inputs = files('seeds' / name + '.txt')
  if fs.is_file('corpus' / name + '.txt.gz')
    inputs += files('corpus' / name + '.txt.gz')
  endif
  test(name, replay, args: [name, inputs], suite: 'fuzz', timeout: 120)
endforeach
