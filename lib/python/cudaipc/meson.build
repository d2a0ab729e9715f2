# The package is assembled in the build directory just as the wheel has it, so that it can be
# imported from there. Only pip installs it.
package = {'install': get_option('wheel')}
if get_option('wheel')
  package += {
    'install_dir': python.get_install_dir(pure: false) / 'cudaipc',
    'install_tag': 'python-runtime',
  }
endif
linked = package + {'build_rpath': '$ORIGIN', 'install_rpath': '$ORIGIN'}

sources = []
foreach name : [
  'cameras', 'consumer', 'frame', 'hold', 'interpreter', 'link', 'metas', 'module', 'pixels',
  'producer', 'tensor', 'tensors', 'values', 'vision',
]
  sources += '../native' / name + '.cpp'
endforeach

python_package += shared_module(
  '_native',
  sources,
  name_prefix: '',
  name_suffix: extension_suffix,
  dependencies: [nanobind_dep, cudaipc_dep],
  gnu_symbol_visibility: 'hidden',
  link_args: library_flags,
  kwargs: linked,
)

python_package += executable(
  'cudaipc',
  objects: cudaipc_command.extract_all_objects(recursive: false),
  dependencies: command_deps,
  kwargs: linked,
)

copies = {'libcudaipc.so.@0@'.format(soversion): libcudaipc}
foreach name : [
  '__init__.py', '__main__.py', '_arrays.py', '_cameras.py', '_consumer.py', '_dtypes.py',
  '_errors.py', '_frame.py', '_library.py', '_link.py', '_log.py', '_metas.py', '_options.py', '_native.pyi',
  '_producer.py', '_status.py', '_streams.py', '_tensors.py', '_writing.py', 'py.typed',
  'vision.py',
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
