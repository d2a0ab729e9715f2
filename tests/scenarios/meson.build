# gst-launch-1.0 cannot load a sanitized plugin.
sanitized_scenarios = ['environments', 'peers']
scenarios = sanitized_scenarios + (is_sanitized ? [] : ['clip', 'names', 'rtsp'])
chaos = [files('chaos.py'), '--faults=20', '--seed=1', is_sanitized ? '--sanitized' : []]

commands = {'chaos': chaos + '--frames=20000', 'chains': chaos + ['--chains', '--frames=2000']}
foreach name : scenarios
  commands += {name: pytest + files('test_@0@.py'.format(name))}
endforeach

foreach target : targets
  foreach name, arguments : commands
    if name in ['names', 'rtsp'] and target == 'simulated'
      continue
    endif
    labels = [target, 'scenarios'] + (name in scenarios ? 'pytest' : 'chaos')
    labels += name in sanitized_scenarios ? 'sanitized' : []
    labels += target == 'host' and name != 'peers' ? 'twin' : []
    test(
      '@0@-@1@'.format(name, target),
      python,
      args: arguments,
      env: test_envs[target],
      depends: built,
      suite: labels,
      protocol: name in scenarios ? 'exitcode' : 'tap',
      timeout: 900,
      # These measure all of a GPU's memory.
      is_parallel: target != 'cuda' or name not in ['peers', 'chaos', 'chains'],
    )
  endforeach
endforeach
