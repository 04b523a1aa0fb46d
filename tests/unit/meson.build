criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
  subdir_done()
endif

# NEON's vectors are generic enough to build anywhere.
vector_tests = []
foreach isa : host_machine.cpu_family() == 'x86_64' ? ['neon', 'avx2', 'avx512'] : ['neon']
  vector_tests += static_library(isa, 'test_vector_math.c',
    c_args: ['-DISA=ISA_' + isa.to_upper(), '-DSUITE_NAME=' + isa],
    include_directories: includes,
    dependencies: criterion)
endforeach

unit_tests = executable('unit_tests',
  'test_evaluate.c',
  'test_memory.c',
  'test_passes.c',
  'test_simplify.c',
  'test_simplify_data.c',
  'test_support.c',
  'test_tuning.c',
  'test_types.c',
  'test_validate.c',
  link_whole: vector_tests,
  dependencies: [compiler, criterion])

# Criterion notices a sanitizer's report only if it ends the test with a signal.
test('unit', unit_tests,
  workdir: meson.project_source_root(),
  env: {'ASAN_OPTIONS': 'abort_on_error=1', 'UBSAN_OPTIONS': 'abort_on_error=1'},
  timeout: 600)
