# All are built on demand. command.py compiles the first itself; it is listed for clang-tidy.
executable('fork-exec', 'fork_exec.c', build_by_default: false)
executable(
  'channel', 'channel.c',
  include_directories: src, link_with: library, dependencies: libraries, build_by_default: false,
)
executable(
  'native-gateway', 'native_gateway.c',
  include_directories: src, link_with: library, dependencies: libraries, build_by_default: false,
)
