# Static, so that it runs in any image. Never sanitized: a guest has no runtime for that.
agent = executable(
  'sandlot-agent',
  run_command('sh', '-c', 'ls *.c', check: true).stdout().split(),
  '../src/base/buf.c', '../src/base/error.c', '../src/base/file.c', '../src/base/io.c',
  '../src/base/text.c', '../src/wire/agent.c', '../src/wire/frame.c', '../src/wire/tar.c',
  include_directories: src,
  # Without its build path, the same source gives the same agent, and so the same templates.
  c_args: hardening + ['-ffunction-sections', '-g0'],
  link_args: ['-static', '-s', '-Wl,--gc-sections'],
  pie: false,
  override_options: ['b_sanitize=none', 'b_pie=false'],
)
