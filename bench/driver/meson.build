shipped += files(
  'bundle_bench.c',
  'bundle_bench.h',
  'bundle_bench_data.c',
  'bundle_bench_devices.c',
  'bundle_bench_report.c',
  'bundle_bench_state.c',
  'bundle_bench_text.c',
  'bundle_bench_training.c',
)
