lib_includes = include_directories('.', 'include')

lib_sources = files(
  'api/app_device.cpp',
  'api/boundary.cpp',
  'api/consumer.cpp',
  'api/copies.cpp',
  'api/formats.cpp',
  'api/frame.cpp',
  'api/frame_kind.cpp',
  'api/log.cpp',
  'api/metas.cpp',
  'api/private_memory.cpp',
  'api/producer.cpp',
  'api/publisher.cpp',
  'consumer/cadence.cpp',
  'consumer/connection.cpp',
  'consumer/consumer.cpp',
  'consumer/core.cpp',
  'consumer/delivery_queue.cpp',
  'consumer/dialer.cpp',
  'consumer/frame.cpp',
  'consumer/notifier.cpp',
  'consumer/receiver_wait.cpp',
  'consumer/router.cpp',
  'consumer/service.cpp',
  'consumer/subscription.cpp',
  'memory/cuda/choice.cpp',
  'memory/fence_queue.cpp',
  'memory/host/host.cpp',
  'os/address.cpp',
  'os/error.cpp',
  'os/fd.cpp',
  'os/poller.cpp',
  'os/shared_memory.cpp',
  'os/socket.cpp',
  'os/socket_file.cpp',
  'os/text.cpp',
  'os/thread.cpp',
  'os/unwinder.cpp',
  'producer/admission.cpp',
  'producer/arena.cpp',
  'producer/client_holds.cpp',
  'producer/client_session.cpp',
  'producer/core.cpp',
  'producer/downloader.cpp',
  'producer/leases.cpp',
  'producer/listener.cpp',
  'producer/loan.cpp',
  'producer/outgoing.cpp',
  'producer/output.cpp',
  'producer/producer.cpp',
  'producer/publication.cpp',
  'producer/service.cpp',
  'slots/allocator.cpp',
  'slots/ledger.cpp',
  'slots/store.cpp',
  'status/json.cpp',
  'status/survey.cpp',
  'transport/ring.cpp',
  'transport/ring_carrier.cpp',
  'transport/transport.cpp',
  'wire/codec.cpp',
  'wire/colorimetry.cpp',
  'wire/layout.cpp',
  'wire/meta_records.cpp',
  'wire/structure_text.cpp',
  'wire/tensor.cpp',
)

if cuda_dep.found()
  lib_sources += files(
    'memory/cuda/context.cpp',
    'memory/cuda/device.cpp',
    'memory/cuda/driver.cpp',
    'memory/cuda/export.cpp',
    'memory/cuda/fence.cpp',
    'memory/cuda/import.cpp',
    'memory/cuda/kernels.cpp',
    'memory/cuda/vmm.cpp',
  )
else
  lib_sources += files('memory/cuda/absent.cpp')
endif

# The plugin, the Python package and libcudaipc each have a copy of this code, so that a process may
# mix their releases. They share only the import table, which is in libcudaipc.
link_code = static_library(
  'link',
  lib_sources,
  include_directories: lib_includes,
  dependencies: [cuda_dep, dl_dep, threads_dep],
  cpp_args: cpp.get_supported_arguments('-fno-semantic-interposition'),
)

# nodelete: service threads may outlive whoever loaded the library.
library_flags = ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions']

libcudaipc = shared_library(
  'cudaipc',
  'memory/cuda/import_table.cpp',
  include_directories: lib_includes,
  link_whole: link_code,
  link_args: [library_flags, '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  version: meson.project_version(),
  soversion: 1,
  install: true,
)

link_exports = configure_file(
  input: 'link_exports.map',
  output: 'link_exports.map',
  configuration: {'VERSION': meson.project_version()},
)

liblink = shared_library(
  'cudaipc-link-' + meson.project_version(),
  link_whole: link_code,
  link_with: libcudaipc,
  link_args: [library_flags, '-Wl,--version-script=' + meson.current_build_dir() / 'link_exports.map'],
  link_depends: link_exports,
  install: true,
  install_rpath: '$ORIGIN',
)

# For a program that uses the C API alone.
cudaipc_dep = declare_dependency(
  link_with: libcudaipc,
  include_directories: lib_includes,
  dependencies: threads_dep,
)
# With the C++ classes too, from the plugin's library or from a copy of its own.
link_dep = declare_dependency(link_with: liblink, dependencies: cudaipc_dep)
own_link_dep = declare_dependency(link_whole: link_code, dependencies: cudaipc_dep)

install_headers('include/cudaipc.h')
import('pkgconfig').generate(libcudaipc, description: 'Share GPU frames between processes')
