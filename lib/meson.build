lib_includes = include_directories('.', 'include')

cuda_backend = [
  'cuda/context', 'cuda/device', 'cuda/driver', 'cuda/export', 'cuda/fence', 'cuda/import',
  'cuda/kernels', 'cuda/vmm',
]
lib_folders = {
  'api': [
    'app_device', 'batch', 'boundary', 'camera', 'cameras', 'consumer', 'copies', 'frame', 'log',
    'metas', 'output', 'producer',
  ],
  'consumer': ['connection', 'consumer', 'core', 'frame', 'subscription'],
  'os': ['address', 'error', 'fd', 'link_mutex', 'socket', 'socket_file', 'text', 'unwinder'],
  'producer': [
    'arena', 'client_session', 'core', 'downloader', 'frame_sender', 'loan', 'output', 'producer',
  ],
  'slots': ['allocator', 'ledger'],
  'status': ['json', 'survey'],
  'stream': [
    'app_meta', 'caps_check', 'join', 'kind', 'options', 'progress', 'publisher', 'receiver',
    'regions', 'result_stream', 'results',
  ],
  'transport': ['ring', 'ring_carrier'],
  'vision': ['batcher', 'lettering', 'overlay', 'picture', 'source'],
  'wire': ['codec', 'colorimetry', 'layout', 'tensor'],
  'memory': ['cuda/choice', 'fence_queue', 'host/host'] + (cuda_dep.found() ? cuda_backend : 'cuda/absent'),
}

# Each folder is compiled as one unit, which takes a third of the time.
lib_parts = []
foreach folder, names : lib_folders
  sources = []
  foreach name : names
    sources += folder / name + '.cpp'
  endforeach
  lib_parts += static_library(
    folder,
    sources,
    include_directories: lib_includes,
    dependencies: [cuda_dep, dl_dep, json_dep, threads_dep],
    # The second gives a batch on the host the GPU's bits.
    cpp_args: cpp.get_supported_arguments('-fno-semantic-interposition', '-ffp-contract=off'),
  )
endforeach

soversion = 2
exports = configure_file(
  input: 'exports.map',
  output: 'exports.map',
  configuration: {'SOVERSION': soversion, 'VERSION': meson.project_version()},
)

# See os/unwinder.cpp.
one_unwinder = '-Wl,--wrap=_Unwind_Resume'
# nodelete: service threads may outlive whoever loaded the library.
library_flags = ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions']

libcudaipc = shared_library(
  'cudaipc',
  link_whole: lib_parts,
  link_args: [library_flags, one_unwinder, '-Wl,--version-script=' + meson.current_build_dir() / 'exports.map'],
  link_depends: exports,
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)

cudaipc_dep = declare_dependency(
  link_with: libcudaipc,
  link_args: one_unwinder,
  include_directories: lib_includes,
  dependencies: threads_dep,
)

install_headers('include/cudaipc.h')
import('pkgconfig').generate(libcudaipc, description: 'Share GPU frames between processes')
