# Every behavioural test runs on each target: the host backend, the CUDA backend on a GPU (skipped
# without one), and the CUDA backend on a simulated driver.

python = find_program('python3')
pytest = ['-m', 'pytest', '-q', '-rfEs']
test_includes = include_directories('.')
gst_check_dep = dependency('gstreamer-check-1.0', required: get_option('tests'), include_type: 'system')
if not gst_check_dep.found()
  subdir_done()
endif

support_deps = [cudaipc_dep, gst_deps, gstcuda_dep, dl_dep]
is_sanitized = get_option('b_sanitize') != 'none'
if get_option('b_sanitize').contains('address')
  asan = cpp.get_id() == 'clang' ? 'libclang_rt.asan-@0@.so'.format(host_machine.cpu_family()) : 'libasan.so'
  asan = run_command(cpp.cmd_array(), '-print-file-name=' + asan, check: true).stdout().strip()
endif
stand_ins = is_sanitized ? files('support/sanitized.c') : []
if get_option('b_sanitize') == 'thread'
  stand_ins += files('support/tsan_glib.c')
endif
support_dep = declare_dependency(
  link_with: static_library(
    'support',
    'support/machine.cpp',
    'support/slow_stream.cpp',
    'support/stamp.cpp',
    'support/stamp_elements.cpp',
    include_directories: plugin_includes,
    dependencies: support_deps,
  ),
  sources: stand_ins,
  link_args: '-rdynamic',
  include_directories: [test_includes, plugin_includes],
  dependencies: support_deps,
)

peer = executable('peer', 'support/peer.cpp', dependencies: support_dep)
subdir('support')
test_depends = [plugin, peer, rival, demo]

targets = ['host', 'cuda']
if cuda_dep.found()
  subdir('simulated')
  targets += 'simulated'
  test_depends += [simulated_driver, simulated_nvenc]
endif

# Meson puts the libraries that a test depends on into its LD_LIBRARY_PATH, which would give every
# target the simulated driver. So tests depend on this stamp instead.
test_depends = custom_target(output: 'support.stamp', command: ['touch', '@OUTPUT@'], depends: test_depends)

# The environment of a test, by target.
test_envs = {}
foreach target : targets
  env = environment({
    'CUDAIPC_BUILD_DIR': meson.project_build_root(),
    'CUDAIPC_SOURCE_DIR': meson.project_source_root(),
    'CUDAIPC_TEST_BACKEND': target,
    'CUDAIPC_TEST_GSTCUDA': gstcuda_dep.found() ? '1' : '',
    'CUDAIPC_TEST_SANITIZERS': get_option('b_sanitize'),
    'G_DEBUG': 'fatal-criticals',
    'GST_PLUGIN_PATH': plugin_build_dir,
    'GST_REGISTRY': meson.current_build_dir() / 'registry-@0@.bin'.format(target),
    'GST_TRACERS': 'cudaipc',
    'PYTHONDONTWRITEBYTECODE': '1',
  })
  env.prepend('PATH', gst_dep.get_variable('prefix') / 'bin')
  # Where tools/setup puts pytest.
  env.append('PYTHONPATH', meson.project_build_root() / 'pytest')
  env.set('TSAN_OPTIONS', 'halt_on_error=1 ignore_noninstrumented_modules=1')
  # LeakSanitizer can crash when it guesses at the thread-local storage of a plugin, and clang's
  # ASan trips over its own signal stack as a cancelled thread ends.
  env.set('ASAN_OPTIONS', 'intercept_tls_get_addr=0 use_sigaltstack=0')
  env.set('UBSAN_OPTIONS', 'halt_on_error=1 print_stacktrace=1')
  # Some builds of this library export a clock_gettime() that does nothing, so no wait would end.
  if gst_check_dep.version().version_compare('< 1.22') and not is_sanitized
    env.set('LD_PRELOAD', 'libc.so.6')
  endif
  if get_option('require_gpu')
    env.set('CUDAIPC_REQUIRE_GPU', '1')
  endif
  if target == 'simulated'
    env.prepend('LD_LIBRARY_PATH', meson.current_build_dir() / 'simulated')
  endif
  test_envs += {target: env}
endforeach

# `meson test --setup vmm` runs the same tests on that type of pool.
add_test_setup('vmm', env: {'CUDAIPC_POOL_TYPE': 'vmm'})

subdir('check')
subdir('benchmark')
if get_option('fuzz')
  subdir('fuzz')
endif
subdir('apps')
subdir('scenarios')
