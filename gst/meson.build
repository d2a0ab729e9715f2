# What reads a peer's caps, metas and events. A fuzz target builds these too.
stream_sources = files(
  'common/report.cpp',
  'metas/analytics.cpp',
  'metas/audio.cpp',
  'metas/core.cpp',
  'metas/custom.cpp',
  'metas/labels.cpp',
  'metas/metas.cpp',
  'metas/network.cpp',
  'metas/overlay.cpp',
  'metas/regions.cpp',
  'metas/tensors.cpp',
  'metas/video.cpp',
  'metas/video_layout.cpp',
  'stream/clock_bridge.cpp',
  'stream/events.cpp',
  'stream/headers.cpp',
  'stream/mp4_fragments.cpp',
  'stream/omissions.cpp',
  'stream/picture.cpp',
  'stream/plain_structures.cpp',
  'stream/structures.cpp',
  'stream/tags.cpp',
  'stream/toc.cpp',
)

if analytics_dep.found() and analytics_dep.version().version_compare('>= 1.26')
  stream_sources += files('metas/masks.cpp')
endif

plugin_sources = stream_sources + files(
  'buffers/contexts.cpp',
  'buffers/device_memory.cpp',
  'buffers/fencing.cpp',
  'buffers/received.cpp',
  'buffers/slot_memory.cpp',
  gstcuda_dep.found() ? 'buffers/gstcuda.cpp' : 'buffers/gstcuda_absent.cpp',
  'common/job_queue.cpp',
  'devices/device.cpp',
  'devices/finder.cpp',
  'devices/provider.cpp',
  'devices/watcher.cpp',
  'plugin/names.cpp',
  'plugin/plugin.cpp',
  'plugin/tracer.cpp',
  'sink/buffer_exporter.cpp',
  'sink/element.cpp',
  'sink/input.cpp',
  'sink/pipeline_errors.cpp',
  'sink/reporter.cpp',
  'sink/sink.cpp',
  'sink/sink_stream.cpp',
  'sink/slot_pool.cpp',
  'sink/tensor_exporter.cpp',
  'source/base_src_workarounds.cpp',
  'source/buffer_importer.cpp',
  'source/byte_buffers.cpp',
  'source/element.cpp',
  'source/event_order.cpp',
  'source/live_timeline.cpp',
  'source/offer.cpp',
  'source/original_timeline.cpp',
  'source/parts.cpp',
  'source/shared_shift.cpp',
  'source/source.cpp',
  'source/source_stream.cpp',
  'source/timeline.cpp',
  'source/uri.cpp',
)

plugin_includes = include_directories('.')
plugin_build_dir = meson.current_build_dir()

plugin = shared_module(
  'gstcudaipc',
  plugin_sources,
  dependencies: [link_dep, gst_deps, gstcuda_dep, analytics_dep],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0',
  install_rpath: '$ORIGIN/..',
)

# For `meson devenv`. The tracer loads the plugin before nvcodec can take its names.
devenv = environment()
devenv.prepend('GST_PLUGIN_PATH', plugin_build_dir)
devenv.prepend('GST_TRACERS', 'cudaipc', separator: ';')
meson.add_devenv(devenv)
