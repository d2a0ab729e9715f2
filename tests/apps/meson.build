test_api = executable('test-api', 'test_api.c', dependencies: cudaipc_dep)

# Meson puts every library that a test depends on in LD_LIBRARY_PATH, which would give each target
# the simulated driver. A stamp file hides them.
built = custom_target(
  output: 'built.stamp',
  command: ['touch', '@OUTPUT@'],
  depends: [
    test_depends,
    test_api,
    python_package,
    cudaipc_command,
    examples,
    # The rival under nvcodec's own name, which is the one that the doctor looks for.
    shared_module('gstnvcodec', '../support/rival.c', c_args: '-Drival=nvcodec', dependencies: gst_dep),
  ],
)

if is_sanitized or not has_python
  foreach target, backend : {'host': 'host', 'simulated': 'cuda'}
    if target in targets
      test(
        'apps-c-api-' + target,
        test_api,
        args: [target + '.socket', backend],
        workdir: meson.current_build_dir(),
        env: test_envs[target],
        depends: built,
        suite: [target, 'apps'],
      )
    endif
  endforeach
endif

# Python cannot run under TSan.
if not has_python or get_option('b_sanitize') == 'thread'
  subdir_done()
endif

suites = {
  'arrays': targets,
  'asyncio': targets,
  'cameras': targets,
  'clips': ['host'],
  'command': targets,
  'containers': targets,
  'contexts': ['cuda', 'simulated'],
  'display': ['host', 'cuda'],
  'elements': targets,
  'examples': targets,
  'files': ['host', 'cuda'],
  'forwarding': targets,
  'gpu_streams': ['cuda'],
  'graphs': ['host', 'cuda'],
  'history': targets,
  'join': targets,
  'library': targets,
  'limits': ['host'],
  'logging': targets,
  'metrics': ['host'],
  'nvenc': ['simulated'],
  'one_process': ['host'],
  'overlay': ['host', 'cuda'],
  'pacing': targets,
  'pages': ['host', 'cuda'],
  'publish': ['host', 'cuda'],
  'python': targets,
  'python_process': targets,
  'read_only': targets,
  'recipes': ['host'],
  'regions': ['host', 'cuda'],
  'results': targets,
  'routes': ['cuda', 'simulated'],
  'snapshot': targets,
  'stages': targets,
  'status': targets,
  'tensors': targets,
  'users': ['host'],
  'values': ['host'],
  'vision': ['host', 'cuda'],
}

# A sanitizer's library must be loaded before Python, and Python frees little as it exits. These
# suites cover the extension and lib/vision. The others are about whole programs.
sanitized_suites = [
  'arrays', 'asyncio', 'cameras', 'contexts', 'forwarding', 'gpu_streams', 'history', 'join', 'overlay',
  'python', 'read_only', 'regions', 'results', 'routes', 'stages', 'tensors', 'values', 'vision',
]
launcher = [python.full_path()]
if get_option('b_sanitize').contains('address')
  # The C++ library must be there as the sanitizer starts. A GStreamer may bring a newer one.
  runtime = gst_dep.get_variable('libdir') / 'libstdc++.so.6'
  libraries = [asan, fs.exists(runtime) ? runtime : 'libstdc++.so.6']
  launcher = ['LD_PRELOAD=' + ':'.join(libraries), 'LSAN_OPTIONS=detect_leaks=0'] + launcher
endif

foreach name, wanted : suites
  foreach target : targets
    if target in wanted and (name in sanitized_suites or not is_sanitized)
      test(
        'apps-@0@-@1@'.format(name, target),
        find_program('env'),
        args: launcher + pytest + files('test_@0@.py'.format(name)),
        env: test_envs[target],
        depends: built,
        suite: [target, 'apps', 'pytest'] + (name in sanitized_suites and name != 'arrays' ? 'sanitized' : []),
        timeout: 600,
      )
    endif
  endforeach
endforeach
