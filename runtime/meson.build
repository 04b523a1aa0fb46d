shipped += files(
  'Makefile.in',
  'core/bundle_api.h',
  'core/bundle_checksum.h',
  'core/bundle_context.c',
  'core/bundle_libc.h',
  'core/bundle_run.c',
  'core/bundle_runtime.h',
  'core/bundle_scalar.h',
  'core/bundle_state.c',
  'cpu/bundle_cpu.c',
  'cpu/bundle_processor.h',
  'example.c.in',
  'opencl/bundle_opencl.c',
  'opencl/bundle_opencl.h',
  'opencl/bundle_opencl_cache.c',
  'opencl/bundle_opencl_device.c',
  'opencl/bundle_opencl_error.c',
  'opencl/bundle_opencl_guard.c',
  'opencl/bundle_opencl_launch.c',
  'opencl/bundle_opencl_memory.c',
  'opencl/bundle_opencl_program.c',
  'opencl/bundle_opencl_scratch.c',
  'opencl/bundle_opencl_transfer.c',
  'opencl/bundle_prelude.cl',
  'os/bundle_no_system.c',
  'os/bundle_no_threads.h',
  'os/bundle_system.c',
  'os/bundle_threads.c',
  'os/bundle_threads.h',
  'os/bundle_weights.c',
  'simd/bundle_avx.h',
  'simd/bundle_fallback.h',
  'simd/bundle_integer.h',
  'simd/bundle_isa.h',
  'simd/bundle_math.h',
  'simd/bundle_vector.h',
)

# The table of instruction sets is the only list of their headers. Meson runs again when it changes.
isa_headers = []
foreach text : import('fs').read('../targets/cpu/isa.c').split('"')
  if text.startswith('bundle_') and text.endswith('.h')
    isa_headers += text
    shipped += files('simd' / text)
  endif
endforeach
