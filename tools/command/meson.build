libdir = get_option('prefix') / get_option('libdir')
command_deps = [cudaipc_dep]
pipeline_commands = ['pipelines_absent.cpp']
if gst_dep.found()
  pipeline_commands = [
    'camera.cpp', 'camera_list.cpp', 'camera_pipeline.cpp', 'clip.cpp', 'publish.cpp', 'snapshot.cpp',
  ]
  command_deps += gst_dep
  foreach name : ['base', 'video']
    command_deps += dependency('gstreamer-@0@-1.0'.format(name), include_type: 'system')
  endforeach
endif

cudaipc_command = executable(
  'cudaipc',
  'child.cpp',
  'doctor.cpp',
  'doctor_elements.cpp',
  'doctor_sharing.cpp',
  'main.cpp',
  pipeline_commands,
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
