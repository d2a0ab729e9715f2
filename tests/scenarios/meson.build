# gst-launch-1.0 cannot load a sanitized plugin.
scenarios = ['environments', 'peers', 'chaos', 'chains'] + (is_sanitized ? [] : ['cameras', 'clip', 'names'])

foreach target : targets
  foreach name : scenarios
    if name in ['cameras', 'names'] and target == 'simulated'
      continue
    endif
    arguments = []
    if name in ['chaos', 'chains']
      arguments = ['--faults=20', '--seed=1']
      arguments += name == 'chains' ? ['--chains', '--frames=2000'] : ['--frames=20000']
      arguments += is_sanitized ? ['--sanitized'] : []
    endif
    test(
      '@0@-@1@'.format(name, target),
      python,
      args: [files(name == 'chains' ? 'chaos.py' : name + '.py'), arguments],
      env: test_envs[target],
      depends: test_depends,
      suite: target,
      protocol: 'tap',
      timeout: 900,
      is_parallel: name not in ['peers', 'chaos', 'chains'],
    )
  endforeach
endforeach
