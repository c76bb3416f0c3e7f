# All are built on demand. harness.py compiles the first two itself; they are listed for clang-tidy.
executable('fork-exec', 'fork_exec.c', build_by_default: false)
executable('stock-init', 'stock_init.c', build_by_default: false)
executable(
  'channel', 'channel.c',
  include_directories: src, link_with: library, dependencies: libraries, build_by_default: false,
)
executable(
  'native-gateway', 'native_gateway.c',
  include_directories: src, link_with: library, dependencies: libraries, build_by_default: false,
)
executable(
  'simulated-nodes', 'simulated_nodes.c', 'simulated_sessions.c',
  include_directories: src, link_with: library, dependencies: libraries, build_by_default: false,
)
