gstcuda_source = gstcuda_dep.found() ? 'gstcuda' : 'gstcuda_absent'
has_masks = analytics_dep.found() and analytics_dep.version().version_compare('>= 1.26')
plugin_folders = {
  'buffers': ['device_memory', 'fencing', 'slot_memory', gstcuda_source],
  'common': ['report'],
  'devices': ['device', 'provider'],
  'metas': [
    'analytics', 'audio', 'core', 'custom', 'labels', 'metas', 'network', 'overlay', 'regions',
    'tensors', 'video', 'video_layout',
  ] + (has_masks ? 'masks' : []),
  'overlay': ['canvas', 'element'],
  'plugin': ['names', 'plugin', 'tracer'],
  'sink': ['buffer_exporter', 'element', 'pipeline_errors', 'sink_stream', 'slot_pool'],
  'source': [
    'buffer_importer', 'element', 'live_timeline', 'shared_shift', 'source_stream', 'timeline',
  ],
  'translate': [
    'events', 'fields', 'headers', 'mp4_fragments', 'picture', 'reframing', 'structures', 'tags',
    'toc',
  ],
}

plugin_includes = include_directories('.')
plugin_build_dir = meson.current_build_dir()
plugin_deps = [cudaipc_dep, gst_deps, gstcuda_dep, analytics_dep]

# As in lib/, each folder is one unit. Some tests link these too.
plugin_parts = []
foreach folder, names : plugin_folders
  sources = []
  foreach name : names
    sources += folder / name + '.cpp'
  endforeach
  plugin_parts += static_library(folder, sources, dependencies: plugin_deps, gnu_symbol_visibility: 'hidden')
endforeach

plugin = shared_module(
  'gstcudaipc',
  link_whole: plugin_parts,
  dependencies: plugin_deps,
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0',
  install_rpath: '$ORIGIN/..',
)

# For `meson devenv`. The tracer loads the plugin before nvcodec can take its names.
devenv = environment()
devenv.prepend('GST_PLUGIN_PATH', plugin_build_dir)
devenv.prepend('GST_TRACERS', 'cudaipc', separator: ';')
meson.add_devenv(devenv)
