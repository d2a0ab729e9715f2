libdir = get_option('prefix') / get_option('libdir')
command_deps = [cudaipc_dep]
if gst_dep.found()
  command_deps += [gst_dep, dependency('gstreamer-video-1.0', include_type: 'system')]
endif

cudaipc_command = executable(
  'cudaipc',
  'child.cpp',
  'doctor.cpp',
  'doctor_elements.cpp',
  'doctor_sharing.cpp',
  'main.cpp',
  gst_dep.found() ? ['clip.cpp', 'snapshot.cpp'] : 'pipelines_absent.cpp',
  'stat.cpp',
  'stat_metrics.cpp',
  'stat_text.cpp',
  include_directories: '../../gst',
  cpp_args: '-DCUDAIPC_PLUGIN_DIR="@0@"'.format(libdir / 'gstreamer-1.0'),
  dependencies: command_deps,
  # So that it runs from any prefix without LD_LIBRARY_PATH.
  install_rpath: get_option('prefix') == '/usr' ? '' : libdir,
  install: true,
)
