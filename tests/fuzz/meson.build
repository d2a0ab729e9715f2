foreach name : ['to_consumer', 'to_producer', 'ring', 'payloads']
  fuzzer = executable(
    name,
    name + '.cpp',
    link_with: plugin_parts,
    include_directories: [test_includes, plugin_includes],
    dependencies: plugin_deps,
    link_args: '-fsanitize=fuzzer',
  )
  test(
    'fuzz-' + name,
    fuzzer,
    args: [
      '-seed=1',
      name == 'ring' ? '-runs=30000' : '-runs=100000',
      '-max_total_time=40',
      '-timeout=20',
      # Its schedule takes 50 times as long as a run of a whole session.
      '-entropic=0',
      '-verbosity=0',
      '-print_funcs=0',
      # Its own status for a finding is 77, which Meson takes for a skip.
      '-error_exitcode=1',
      meson.current_build_dir() / name + '-corpus',
    ],
    # libFuzzer puts the C++ library ahead of a shared ASan.
    env: {'GST_REGISTRY_DISABLE': 'yes', 'ASAN_OPTIONS': 'verify_asan_link_order=0'},
    suite: 'fuzz',
    timeout: 600,
  )
endforeach
