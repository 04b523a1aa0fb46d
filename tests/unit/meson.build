criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
  subdir_done()
endif

# Each instruction set whose header builds here, and has vectors, gets suites of its own.
vector_tests = []
foreach header : isa_headers
  path = 'runtime/simd' / header
  if cc.has_header_symbol(path, 'LANES', include_directories: includes)
    suite = header.substring(7, -2)
    vector_tests += static_library(suite, 'test_vector_contract.c', 'test_vector_math.c',
      c_args: ['-DISA_HEADER="@0@"'.format(path), '-DSUITE_NAME=' + suite],
      include_directories: includes,
      dependencies: criterion)
  endif
endforeach

unit_tests = executable('unit_tests',
  'test_cook_toom.c',
  'test_evaluate.c',
  'test_memory.c',
  'test_passes.c',
  'test_simplify.c',
  'test_simplify_data.c',
  'test_simplify_wrapping.c',
  'test_support.c',
  'test_tuning.c',
  'test_types.c',
  'test_validate.c',
  'test_verifiers.c',
  link_whole: vector_tests,
  dependencies: [compiler, criterion])

# Criterion notices a sanitizer's report only if it ends the test with a signal.
test('unit', unit_tests,
  workdir: meson.project_source_root(),
  env: {'ASAN_OPTIONS': 'abort_on_error=1', 'UBSAN_OPTIONS': 'abort_on_error=1'},
  timeout: 600)
