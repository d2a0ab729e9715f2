# The package is assembled in the build directory just as the wheel has it, so that it can be
# imported from there. Only pip installs it.
wheel = get_option('wheel')
package = {'install': wheel}
if wheel
  python = import('python').find_installation()
  package += {
    'install_dir': python.get_install_dir(pure: false) / 'cudaipc',
    'install_tag': 'python-runtime',
  }
endif

python_package = [shared_module(
  'capsules',
  '../capsules.c',
  '../formats.cpp',
  include_directories: lib_includes,
  kwargs: package,
)]

copies = {'libcudaipc.so.1': libcudaipc}
foreach name : [
  '__init__.py',
  '_arrays.py',
  '_consumer.py',
  '_errors.py',
  '_formats.py',
  '_frame.py',
  '_hold.py',
  '_link.py',
  '_log.py',
  '_native.py',
  '_producer.py',
  '_streams.py',
  '_writing.py',
  'py.typed',
]
  copies += {name: files(name)}
endforeach

foreach name, source : copies
  python_package += custom_target(
    input: source,
    output: name,
    # Never in place: a running process may have the library mapped.
    command: ['cp', '--remove-destination', '@INPUT@', '@OUTPUT@'],
    build_by_default: true,
    kwargs: package,
  )
endforeach
