# Static, so that it runs in any image. Never sanitized: a guest has no runtime for that.
agent = executable(
  'sandlot-agent',
  'commands.c', 'container.c', 'diff.c', 'dump.c', 'dump_trust.c', 'group.c', 'identity.c',
  'interfaces.c', 'launch.c', 'launcher.c', 'link.c', 'main.c', 'ports.c', 'root.c', 'runtimes.c',
  'shim.c', 'splices.c', 'system.c', 'terminal.c', 'tools.c', 'trust.c', 'unpack.c', 'view.c',
  'volumes.c', 'warmup.c',
  '../src/base/buf.c', '../src/base/error.c', '../src/base/ext4.c', '../src/base/file.c',
  '../src/base/io.c', '../src/base/text.c', '../src/wire/agent.c', '../src/wire/frame.c',
  '../src/wire/tar.c',
  include_directories: src,
  # Without its build path, the same source gives the same agent, and so the same templates.
  c_args: hardening + ['-ffunction-sections', '-g0'],
  link_args: ['-static', '-s', '-Wl,--gc-sections'],
  pie: false,
  override_options: ['b_sanitize=none', 'b_pie=false'],
)
