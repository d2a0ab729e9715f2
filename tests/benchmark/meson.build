benchmark_worker = executable(
  'worker',
  'api.cpp',
  'floor.cpp',
  'kernels.cpp',
  'lanes.cpp',
  'marks.cpp',
  'metas.cpp',
  'worker.cpp',
  export_dynamic: true,
  dependencies: [support_dep, analytics_dep],
)
