libdir = get_option('prefix') / get_option('libdir')

cudaipc_command = executable(
  'cudaipc',
  'child.cpp',
  'doctor.cpp',
  'doctor_elements.cpp',
  'doctor_sharing.cpp',
  'main.cpp',
  'stat.cpp',
  'stat_output.cpp',
  cpp_args: '-DCUDAIPC_PLUGIN_DIR="@0@"'.format(libdir / 'gstreamer-1.0'),
  dependencies: own_link_dep,
  # So that it runs from any prefix without LD_LIBRARY_PATH.
  install_rpath: get_option('prefix') == '/usr' ? '' : libdir,
  install: true,
)
