# scripts/fuzz configures a build in which these link, and builds the weights target itself.
fuzzers = {
  'onnx': ['fuzz_onnx.c', 'mutate_onnx.c'],
  'npy': ['fuzz_npy.c'],
  'pb': ['fuzz_pb.c'],
  'tuning': ['fuzz_tuning.c'],
}
foreach name, fuzzer_sources : fuzzers
  executable('fuzz_' + name, fuzzer_sources,
    link_args: '-fsanitize=fuzzer',
    dependencies: compiler,
    build_by_default: false)
endforeach
