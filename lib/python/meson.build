# Finds what the Python package needs. Without it, the rest still builds.
python_package = []
has_python = false

wanted = get_option('python')
# Not by way of Meson's own module, whose older versions reject Python 3.12 and later.
python = get_option('wheel') ? import('python').find_installation() : find_program('python3', required: wanted)
if not python.found()
  subdir_done()
endif

headers = run_command(
  python,
  files('find_headers.py'),
  meson.project_build_root() / 'python-headers',
  get_option('wrap_mode') == 'nodownload' ? 'offline' : 'fetch',
  check: false,
)
if headers.returncode() != 0
  assert(not wanted.enabled(), 'The Python package cannot be built: ' + headers.stderr())
  warning('The Python package is left out: ' + headers.stderr())
  subdir_done()
endif
lines = headers.stdout().split('\n')
extension_suffix = lines[0]
nanobind = lines[2]

nanobind_headers = declare_dependency(
  compile_args: ['-isystem', lines[1], '-isystem', nanobind / 'include'],
)
nanobind_dep = declare_dependency(
  link_with: static_library(
    'nanobind',
    nanobind / 'src/nb_combined.cpp',
    cpp_args: ['-isystem', nanobind / 'ext/robin_map/include', '-DNDEBUG', '-fno-strict-aliasing'],
    dependencies: nanobind_headers,
    gnu_symbol_visibility: 'hidden',
    override_options: ['warning_level=0', 'werror=false', 'debug=false'],
  ),
  dependencies: nanobind_headers,
)

has_python = true
devenv = environment()
devenv.prepend('PYTHONPATH', meson.current_build_dir())
meson.add_devenv(devenv)
subdir('cudaipc')
