python = import('python').find_installation()
program_folder = python.get_install_dir(pure: false, subdir: 'dnnc')

python.install_sources(
  'dnnc/__init__.py',
  'dnnc/__main__.py',
  'dnnc/_build.py',
  'dnnc/_builds.py',
  'dnnc/_library.py',
  'dnnc/_metadata.py',
  'dnnc/_program.py',
  'dnnc/_progress.py',
  'dnnc/_runner.py',
  'dnnc/_saved.py',
  'dnnc/_session.py',
  'dnnc/_strings.py',
  'dnnc/_tools.py',
  'dnnc/_trainer.py',
  'dnnc/_training.py',
  'dnnc/_values.py',
  'dnnc/backend.py',
  'dnnc/errors.py',
  'dnnc/py.typed',
  pure: false,
  subdir: 'dnnc')

# PyPI's libclang comes without clang's own headers. These are the few that validation reads, under
# the names that they have in any version.
foreach name : [
  'opencl-c-base.h', 'stdbool.h', 'stddef.h', 'stdint.h',
  '__stddef_header_macro.h', '__stddef_max_align_t.h',
  '__stddef_null.h', '__stddef_offsetof.h', '__stddef_ptrdiff_t.h', '__stddef_size_t.h',
  '__stddef_wchar_t.h',
]
  if import('fs').exists(clang_resources / 'include' / name)
    install_data(clang_resources / 'include' / name, install_dir: program_folder / 'clang/include')
  endif
endforeach

if get_option('carried') != ''
  install_subdir(get_option('carried'), install_dir: program_folder, strip_directory: true)
endif

install_subdir(
  'dnnc/onnxruntime',
  install_dir: program_folder,
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', '_path/__pycache__', 'capi/__pycache__'])
