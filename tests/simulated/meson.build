simulated_driver = shared_library(
  'cuda',
  'execution.cpp',
  'memory.cpp',
  'unsupported.c',
  'vmm.cpp',
  dependencies: [cuda_dep, threads_dep, dl_dep],
  link_args: '-Wl,-Bsymbolic',
  soversion: 1,
)

simulated_nvenc = []
if gstcuda_dep.found() and cpp.has_header('ffnvcodec/nvEncodeAPI.h')
  subdir('nvenc')
endif
