criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
  subdir_done()
endif

unit_tests = executable('unit_tests',
  'test_support.c',
  dependencies: [compiler, criterion])

# Criterion notices a sanitizer's report only if it ends the test with a signal.
test('unit', unit_tests,
  workdir: meson.project_source_root(),
  env: {'ASAN_OPTIONS': 'abort_on_error=1', 'UBSAN_OPTIONS': 'abort_on_error=1'},
  timeout: 600)
