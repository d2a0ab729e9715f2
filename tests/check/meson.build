gpu_targets = []
foreach target : targets
  if target != 'host'
    gpu_targets += target
  endif
endforeach

suites = {
  'admission': targets,
  'alignment': targets,
  'consumer_parts': ['host'],
  'devices': ['host'],
  'events': targets,
  'failures': targets,
  'fields': ['host'],
  'fit': targets,
  'flow': targets,
  'formats': targets,
  'forwarding': targets,
  'ledger': ['host'],
  'lifetime': targets,
  'metas': targets,
  'packets': targets,
  'payloads': targets,
  'plans': ['host'],
  'producer_parts': ['host'],
  'protocol': targets,
  'ring': targets,
  'ring_model': ['host'],
  'shared_parts': ['host'],
  'sharing': targets,
  'stages': targets,
  'states': targets,
  'stock_metas': targets,
  'streams': targets,
  'tensors': targets,
  'timing': targets,
  'waiting': ['host'],
  'wire': ['host'],
}

if cuda_dep.found()
  suites += {'driver': gpu_targets, 'fences': gpu_targets, 'routes': gpu_targets}
endif
if gstcuda_dep.found()
  suites += {'stream_fences': gpu_targets}
endif

check_sources = ['pipelines.cpp', 'recording.cpp']
foreach suite, _ : suites
  check_sources += suite + '.cpp'
endforeach

checks = executable(
  'checks',
  check_sources,
  # Last in the unit, because of the macros that it brings.
  'main.cpp',
  link_with: plugin_parts,
  dependencies: [support_dep, gst_check_dep, analytics_dep, cuda_dep],
  override_options: 'optimization=0',
)

# The other suites are a `twin` on the host: the threads do there what they do on a simulated GPU.
about_memory = ['lifetime', 'packets', 'payloads', 'sharing', 'tensors']

foreach suite, suite_targets : suites
  foreach target : suite_targets
    test(
      '@0@-@1@'.format(suite, target),
      checks,
      args: suite,
      env: test_envs[target],
      depends: test_depends,
      suite: [target] + (target == 'host' and 'simulated' in suite_targets and suite not in about_memory ? 'twin' : []),
      protocol: 'tap',
      timeout: 900,
      is_parallel: suite not in ['lifetime', 'packets', 'timing', 'waiting'],
    )
  endforeach
endforeach
