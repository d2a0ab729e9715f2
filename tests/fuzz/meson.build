fuzzers = {
  'to_consumer': [],
  'to_producer': [],
  'ring': [],
  'payloads': stream_sources,
}

foreach name, sources : fuzzers
  fuzzer = executable(
    name,
    name + '.cpp',
    sources,
    include_directories: [test_includes, plugin_includes],
    dependencies: [link_dep, gst_deps, analytics_dep],
    link_args: '-fsanitize=fuzzer',
  )
  test(
    'fuzz-' + name,
    fuzzer,
    args: [
      '-seed=1',
      name == 'ring' ? '-runs=30000' : '-runs=100000',
      '-verbosity=0',
      '-print_funcs=0',
      # Its own status for a finding is 77, which Meson takes for a skip.
      '-error_exitcode=1',
      meson.current_build_dir() / name + '-corpus',
    ],
    env: {'GST_REGISTRY_DISABLE': 'yes'},
    suite: 'fuzz',
    timeout: 600,
  )
endforeach
