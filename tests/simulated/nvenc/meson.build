# In a directory of their own, so that only the tests of NVENC have nvcodec's encoders.
simulated_nvenc = [
  shared_library('nvidia-encode', 'nvenc.cpp', dependencies: cuda_dep, link_with: simulated_driver, soversion: 1),
  # nvcodec offers no element without a library of this name.
  shared_library('nvrtc', 'nvenc.cpp', dependencies: cuda_dep, link_with: simulated_driver),
]
