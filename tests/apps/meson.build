test_api = executable('test-api', 'test_api.c', dependencies: cudaipc_dep)

# Meson puts every library that a test depends on in LD_LIBRARY_PATH, which would give each target
# the simulated driver. A stamp file hides them.
built = custom_target(
  output: 'built.stamp',
  command: ['touch', '@OUTPUT@'],
  depends: [
    test_depends,
    test_api,
    is_sanitized ? [] : python_package,
    cudaipc_command,
    examples,
    # The rival under nvcodec's own name, which is the one that the doctor looks for.
    shared_module('gstnvcodec', '../support/rival.c', c_args: '-Drival=nvcodec', dependencies: gst_dep),
  ],
)

# Python cannot load a sanitized library, so such a build runs the C program alone.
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
  subdir_done()
endif

suites = {
  'arrays': targets,
  'asyncio': targets,
  'cameras': targets,
  'command': targets,
  'containers': targets,
  'contexts': ['cuda', 'simulated'],
  'elements': targets,
  'examples': targets,
  'forwarding': targets,
  'gpu_streams': ['cuda'],
  'library': targets,
  'limits': ['host'],
  'logging': targets,
  'metrics': ['host'],
  'mixed': targets,
  'pacing': targets,
  'python': targets,
  'python_process': targets,
  'recipes': ['host'],
  'releases': targets,
  'results': targets,
  'routes': ['cuda', 'simulated'],
  'snapshot': targets,
  'status': targets,
  'tensors': targets,
  'vision': ['host', 'cuda'],
}
foreach name, wanted : suites
  foreach target : targets
    if target in wanted
      test(
        'apps-@0@-@1@'.format(name, target),
        python,
        args: files('test_@0@.py'.format(name)),
        env: test_envs[target],
        depends: built,
        suite: [target, 'apps'],
        protocol: 'tap',
        timeout: 600,
      )
    endif
  endforeach
endforeach
