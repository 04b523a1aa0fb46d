project('dnnc', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_DEFAULT_SOURCE', '-Wshadow', '-Wno-missing-field-initializers',
  language: 'c')

# libclang has no pkg-config file.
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
  dependencies: cc.find_library('clang', dirs: llvm['libdir']),
  compile_args: ['-isystem', llvm['includedir'], '-DCLANG_RESOURCE_DIR="@0@"'.format(clang_resources)])

onnx_messages = custom_target(
  input: 'compiler/onnx/onnx.proto',
  output: ['onnx.pb-c.c', 'onnx.pb-c.h'],
  command: [find_program('protoc-c'), '--c_out=@OUTDIR@', '-I@SOURCE_ROOT@/compiler/onnx', '@INPUT@'])

# What ships in a bundle is compiled into dnnc as text.
shipped = custom_target(
  input: files(
    'bench/bundle_bench.c',
    'bench/bundle_bench.h',
    'bench/bundle_bench_data.c',
    'bench/bundle_bench_report.c',
    'runtime/Makefile.in',
    'runtime/bundle_api.h',
    'runtime/bundle_context.c',
    'runtime/bundle_cpu.c',
    'runtime/bundle_math.h',
    'runtime/bundle_opencl.c',
    'runtime/bundle_prelude.cl',
    'runtime/bundle_run.c',
    'runtime/bundle_runtime.h',
    'runtime/bundle_scalar.h',
    'runtime/bundle_threads.c',
    'runtime/bundle_threads.h',
    'runtime/bundle_vector.h',
    'runtime/bundle_weights.c',
    'runtime/example.c.in',
  ),
  output: 'embedded.c',
  command: [executable('embed', 'targets/bundle/embed_tool.c', native: true), '@OUTPUT@', '@INPUT@'])

sources = files(
  'compiler/cli/commands.c',
  'compiler/cli/compare.c',
  'compiler/cli/data.c',
  'compiler/cli/npy.c',
  'compiler/cli/options.c',
  'compiler/cli/runner.c',
  'compiler/ir/arithmetic.c',
  'compiler/ir/bounds.c',
  'compiler/ir/build.c',
  'compiler/ir/build_control.c',
  'compiler/ir/build_host.c',
  'compiler/ir/dump.c',
  'compiler/ir/evaluate.c',
  'compiler/ir/expr.c',
  'compiler/ir/graph.c',
  'compiler/ir/polynomial.c',
  'compiler/ir/scalar.c',
  'compiler/ir/simplify.c',
  'compiler/ir/stmt.c',
  'compiler/ir/tensor.c',
  'compiler/ir/type.c',
  'compiler/ir/verify.c',
  'compiler/ir/walk.c',
  'compiler/onnx/branch.c',
  'compiler/onnx/fork.c',
  'compiler/onnx/import.c',
  'compiler/onnx/loop.c',
  'compiler/onnx/lower.c',
  'compiler/onnx/model.c',
  'compiler/onnx/read_tensor.c',
  'compiler/onnx/sequence.c',
  'compiler/onnx/survey.c',
  'compiler/onnx/value.c',
  'compiler/ops/attention.c',
  'compiler/ops/cast.c',
  'compiler/ops/control.c',
  'compiler/ops/convolution.c',
  'compiler/ops/detection.c',
  'compiler/ops/einsum.c',
  'compiler/ops/elementwise.c',
  'compiler/ops/feature.c',
  'compiler/ops/forest.c',
  'compiler/ops/gather.c',
  'compiler/ops/generate.c',
  'compiler/ops/heap.c',
  'compiler/ops/interpolate.c',
  'compiler/ops/linear.c',
  'compiler/ops/loss.c',
  'compiler/ops/ml.c',
  'compiler/ops/normalize.c',
  'compiler/ops/operator.c',
  'compiler/ops/pad.c',
  'compiler/ops/pool.c',
  'compiler/ops/programs.c',
  'compiler/ops/qlinear.c',
  'compiler/ops/quantize.c',
  'compiler/ops/quantized_product.c',
  'compiler/ops/random.c',
  'compiler/ops/rearrange.c',
  'compiler/ops/recurrent.c',
  'compiler/ops/reduction.c',
  'compiler/ops/resize.c',
  'compiler/ops/sample.c',
  'compiler/ops/scatter.c',
  'compiler/ops/sequence.c',
  'compiler/ops/shape.c',
  'compiler/ops/signal.c',
  'compiler/ops/slice.c',
  'compiler/ops/sort.c',
  'compiler/ops/svm.c',
  'compiler/ops/training.c',
  'compiler/ops/tree.c',
  'compiler/ops/views.c',
  'compiler/ops/window.c',
  'compiler/passes/blocks.c',
  'compiler/passes/fold.c',
  'compiler/passes/group.c',
  'compiler/passes/inline.c',
  'compiler/passes/layout.c',
  'compiler/passes/memory.c',
  'compiler/passes/pack.c',
  'compiler/passes/prune.c',
  'compiler/passes/register_tile.c',
  'compiler/passes/winograd.c',
  'compiler/pipeline.c',
  'compiler/support/files.c',
  'compiler/support/list.c',
  'compiler/support/session.c',
  'compiler/support/table.c',
  'compiler/support/text.c',
  'compiler/validate.c',
  'targets/bundle/bundle.c',
  'targets/bundle/source.c',
  'targets/bundle/typed.c',
  'targets/cpu/cpu.c',
  'targets/driver.c',
  'targets/executable.c',
  'targets/opencl/opencl.c',
  'targets/print/scalars.c',
  'targets/print/statements.c',
  'targets/print/vectors.c',
  'targets/schedule/contraction.c',
  'targets/schedule/kernel.c',
  'targets/schedule/loops.c',
  'targets/schedule/row.c',
  'targets/schedule/window.c',
  'targets/target.c',
)

includes = include_directories('.', 'compiler', 'targets', 'runtime', 'bench')
libraries = [dependency('libprotobuf-c'), libclang, cc.find_library('m')]
compiler = declare_dependency(
  link_with: static_library('compiler', sources, onnx_messages, shipped,
    include_directories: includes, dependencies: libraries),
  sources: onnx_messages[1],
  include_directories: includes,
  dependencies: libraries)

dnnc = executable('dnnc', 'compiler/cli/main.c',
  c_args: '-DDNNC_VERSION="@0@"'.format(meson.project_version()),
  dependencies: compiler,
  install: true)

subdir('tests/unit')
