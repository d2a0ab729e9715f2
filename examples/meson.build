examples = [
  executable('produce', 'c/produce.c', dependencies: cudaipc_dep),
  executable('consume', 'c/consume.c', dependencies: cudaipc_dep),
  executable('batch', 'c/batch.c', dependencies: cudaipc_dep),
  executable('recorder', 'recorder.c', dependencies: gst_dep),
]

nvcc = find_program('nvcc', get_option('toolkit') / 'bin/nvcc', '/usr/local/cuda/bin/nvcc', required: false)
# One that is too old for Hopper, or for the host's compiler, counts as none.
trial = ['-E', '-arch=sm_90', '-o', '/dev/null', files('kernels/kernels.cu')]
if gstcuda_dep.found() and nvcc.found() and run_command(nvcc, trial, check: false).returncode() == 0
  toolkit = fs.parent(fs.parent(nvcc.full_path()))
  runtime = [
    cpp.find_library('cudart_static', dirs: [toolkit / 'lib64', toolkit / 'lib'], required: false, disabler: true),
    cpp.find_library('rt', required: false),
    dl_dep,
    threads_dep,
  ]
  gstapp_dep = dependency('gstreamer-app-1.0', include_type: 'system')
  if not is_disabler(runtime[0])
    # With PTX, which the driver compiles for any later GPU, and ready-made code for Hopper.
    kernels = custom_target(
      input: 'kernels/kernels.cu',
      output: 'kernels.o',
      depend_files: 'kernels/kernels.h',
      command: [
        nvcc, '-c', '@INPUT@', '-o', '@OUTPUT@', '-Xcompiler', '-fPIC',
        '-gencode=arch=compute_75,code=compute_75', '-gencode=arch=compute_90,code=sm_90',
      ],
    )
    foreach name : ['draw_appsrc', 'sum_appsink']
      examples += executable(
        name.replace('_', '-'),
        'kernels' / name + '.cpp',
        kernels,
        dependencies: [gst_deps, gstapp_dep, gstcuda_dep, runtime],
      )
    endforeach
  endif
endif
