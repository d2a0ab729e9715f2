project(
  'gst-cudaipc',
  'cpp',
  'c',
  version: '2.0.0',
  license: 'LGPL-2.1-or-later',
  meson_version: '>= 0.61',
  default_options: [
    'cpp_std=c++20', 'c_std=c11', 'warning_level=2', 'buildtype=debugoptimized',
    'unity=on', 'unity_size=100',
  ],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')

add_project_arguments(
  # Designated initialisers leave fields at their defaults on purpose.
  cpp.get_supported_arguments('-Wno-missing-field-initializers', '-Wshadow=local', '-fno-plt'),
  # A unit includes its files by their full paths, which errors and the log should not show.
  '-fmacro-prefix-map=@0@/='.format(meson.project_build_root()),
  '-DCUDAIPC_VERSION="@0@"'.format(meson.project_version()),
  language: 'cpp',
)

threads_dep = dependency('threads')
dl_dep = cpp.find_library('dl', required: false)

# Under pip, headers come from the packages that pyproject.toml asks for.
print_path = 'import importlib, sys; print(importlib.import_module(sys.argv[1]).__path__[0])'
if get_option('wheel')
  python = import('python').find_installation()
  fetched = run_command(python, '-c', print_path, 'nlohmann_json.include', check: false).stdout().strip()
endif
if get_option('wheel') and fetched != ''
  json_dep = declare_dependency(compile_args: ['-isystem', fetched])
else
  json_dep = dependency('nlohmann_json', version: '>= 3.9', include_type: 'system')
endif

# Only the Toolkit's headers: the driver is opened at run time.
cuda_dep = dependency('', required: false)
if not get_option('cuda').disabled()
  cuda_roots = get_option('toolkit') != '' ? [get_option('toolkit')] : ['/usr/local/cuda', '/opt/cuda', '/usr']
  if get_option('wheel') and get_option('toolkit') == ''
    fetched = run_command(python, '-c', print_path, 'nvidia.cuda_runtime', check: false).stdout().strip()
    cuda_roots = (fetched == '' ? [] : [fetched]) + cuda_roots
  endif
  foreach root : cuda_roots
    if fs.is_file(root / 'include' / 'cudaTypedefs.h')
      cuda_dep = declare_dependency(compile_args: root == '/usr' ? [] : ['-isystem', root / 'include'])
      break
    endif
  endforeach
  if get_option('cuda').enabled() and not cuda_dep.found()
    error('no CUDA Toolkit 11.4+ headers under ' + ', '.join(cuda_roots) + '; set -Dtoolkit')
  endif
endif

gst_dep = dependency('gstreamer-1.0', version: '>= 1.20', required: get_option('plugin'), include_type: 'system')

subdir('lib')
subdir('tools/command')
subdir('lib/python')

gstcuda_dep = dependency('', required: false)
analytics_dep = dependency('', required: false)
if gst_dep.found()
  gst_deps = [gst_dep, dependency('gio-2.0', include_type: 'system')]
  foreach name : ['base', 'video', 'audio', 'net', 'rtp']
    gst_deps += dependency('gstreamer-@0@-1.0'.format(name), version: '>= 1.20', include_type: 'system')
  endforeach

  # Its headers include the Toolkit's cudaGL.h, and through that OpenGL's.
  gstcuda = get_option('gstcuda').require(cuda_dep.found(), error_message: 'it needs the cuda feature')
  found = dependency('gstreamer-cuda-1.0', version: '>= 1.24', required: gstcuda, include_type: 'system')
  if found.found() and cpp.has_header('GL/gl.h', dependencies: found, required: gstcuda)
    gstcuda_dep = declare_dependency(dependencies: [found, cuda_dep], compile_args: ['-DGST_USE_UNSTABLE_API', '-DHAVE_GSTCUDA'])
  endif

  found = dependency('gstreamer-analytics-1.0', version: '>= 1.24', required: get_option('analytics'), include_type: 'system')
  if found.found()
    analytics_dep = declare_dependency(
      dependencies: found,
      version: found.version(),
      compile_args: ['-DHAVE_ANALYTICS', found.version().version_compare('>= 1.26') ? '-DHAVE_TENSOR_META' : []],
    )
  endif

  subdir('gst')
  subdir('tools/demo')
  if not get_option('tests').disabled()
    subdir('examples')
    subdir('tests')
  endif
endif

summary(
  {
    'plugin': gst_dep.found(),
    'python': has_python,
    'cuda': cuda_dep.found(),
    'gstcuda': gstcuda_dep.found(),
    'analytics': analytics_dep.found(),
  },
  section: 'Features',
  bool_yn: true,
)
