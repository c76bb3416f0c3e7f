project(
  'sandlot', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSANDLOT_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wformat=2', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wundef', '-Wvla',
    # Handlers share signatures, tables leave trailing members zero, and messages are cut to fit.
    '-Wno-unused-parameter', '-Wno-missing-field-initializers', '-Wno-format-truncation',
  ),
  language: 'c',
)

hardening = cc.get_supported_arguments(
  '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
  '-fno-strict-overflow', '-fno-delete-null-pointer-checks',
)
if get_option('optimization') != '0'
  hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3']
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

src = include_directories('src')
subdir('guest')
subdir('src')

library = static_library(
  'sandlot', library_sources,
  include_directories: src, c_args: hardening + embed_args, dependencies: libraries,
)
executable(
  'sandlot', 'src/cli/main.c',
  include_directories: src, c_args: hardening, link_with: library, dependencies: libraries,
  install: true,
)

subdir('bench')
subdir('tests')
