fs = import('fs')

xterm = get_option('xterm')
if xterm == 'auto'
  xterm = 'none'
  foreach folder : ['/usr/share/nodejs/xterm', '/usr/share/nodejs/@xterm/xterm']
    if fs.is_file(folder / 'package.json')
      xterm = folder
    endif
  endforeach
elif xterm != 'none' and not (fs.is_absolute(xterm) and fs.is_file(xterm / 'package.json'))
  error('-Dxterm must be auto, none, or the absolute path of a folder with a package.json')
endif
if xterm == 'none'
  warning('There is no xterm.js, so the dashboard will have no terminal. See docs/dashboard.md.')
endif

library_sources += files('files.c')
library_sources += custom_target(
  output: 'web_files.c',
  depfile: 'web_files.d',
  input: 'embed.py',
  command: [
    find_program('python3'), '@INPUT@', '@OUTPUT@', '@DEPFILE@',
    meson.project_source_root() / 'dashboard', xterm == 'none' ? [] : xterm,
  ],
)
