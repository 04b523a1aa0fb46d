project('dnnc', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_DEFAULT_SOURCE', '-Wshadow', '-Wno-missing-field-initializers',
  language: 'c')

# libclang has no pkg-config file. dnnc needs its header, and loads the library as it runs.
llvm_config = find_program('llvm-config')
llvm = {}
foreach question : ['libdir', 'includedir', 'version']
  llvm += {question: run_command(llvm_config, '--' + question, check: true).stdout().strip()}
endforeach
clang_resources = llvm['libdir'] / 'clang' / llvm['version']
if not import('fs').is_dir(clang_resources)
  clang_resources = llvm['libdir'] / 'clang' / llvm['version'].split('.')[0]
endif
libclang = declare_dependency(
  dependencies: cc.find_library('dl', required: false),
  compile_args: ['-isystem', llvm['includedir'], '-DCLANG_RESOURCE_DIR="@0@"'.format(clang_resources)])
configure_file(output: 'libclang_place.h', configuration: {
  'LLVM_FOLDER': '"@0@"'.format(llvm['libdir']),
  'LLVM_MAJOR': '"@0@"'.format(llvm['version'].split('.')[0])})

onnx_messages = custom_target(
  input: 'compiler/onnx/read/onnx.proto',
  output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [find_program('protoc-c'), '--c_out=@OUTDIR@', '-I@SOURCE_ROOT@/compiler/onnx/read', '@INPUT@'])

sources = []
# What ships in a bundle, or is printed for a user's build, is compiled into dnnc as text.
shipped = files('integration/dnnc.cmake', 'integration/dnnc.meson')
subdir('compiler')
subdir('targets')
subdir('runtime')
subdir('bench/driver')

embedded = custom_target(
  input: shipped,
  output: 'embedded.c',
  command: [executable('embed', 'targets/bundle/embed_tool.c', native: true), '@OUTPUT@', '@INPUT@'])

includes = include_directories('.')
libraries = [dependency('libprotobuf-c'), dependency('libcjson'), dependency('libutf8proc'),
  libclang, cc.find_library('m')]
compiler = declare_dependency(
  link_with: static_library('compiler', sources, onnx_messages, embedded,
    include_directories: includes, dependencies: libraries),
  sources: onnx_messages[1],
  include_directories: includes,
  dependencies: libraries)

# A wheel keeps the program inside its package.
program_folder = get_option('bindir')
if get_option('python')
  subdir('python')
endif

dnnc = executable('dnnc', 'compiler/cli/main.c',
  c_args: '-DDNNC_VERSION="@0@"'.format(meson.project_version()),
  dependencies: compiler,
  install: true,
  install_dir: program_folder)

subdir('integration')
subdir('tests/unit')
subdir('tests/fuzz')
