# gst-launch-1.0 cannot load a sanitized plugin.
scenarios = ['environments', 'peers', 'chaos'] + (is_sanitized ? [] : ['cameras', 'clip', 'names'])

foreach target : targets
  foreach name : scenarios
    if name in ['cameras', 'names'] and target == 'simulated'
      continue
    endif
    arguments = []
    if name == 'chaos'
      arguments = ['--faults=20', '--frames=20000', '--seed=1']
      arguments += is_sanitized ? ['--sanitized'] : []
    endif
    test(
      '@0@-@1@'.format(name, target),
      python,
      args: [files(name + '.py'), arguments],
      env: test_envs[target],
      depends: test_depends,
      suite: target,
      protocol: 'tap',
      timeout: 900,
      is_parallel: name not in ['peers', 'chaos'],
    )
  endforeach
endforeach
