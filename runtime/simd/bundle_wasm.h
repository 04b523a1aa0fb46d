// WebAssembly's SIMD128. Its relaxed extension is left alone: that has a multiply-add, but one
// whose bits differ from processor to processor.
#ifndef BUNDLE_WASM_H
#define BUNDLE_WASM_H

#ifndef __wasm__
#error "This bundle is for WebAssembly. Build it with Clang and --target=wasm32-wasi."
#endif

#define LANES 4
#define TARGET __attribute__((target("simd128")))
#define LACKS_FMA
#include "runtime/simd/bundle_vector.h"

// There is no such instruction, and the addresses would still be computed.
#undef PREFETCH
#define PREFETCH(address) ((void)(address))

// These give their first operand unless the comparison holds.
#define HAS_BOUNDS
#define v_at_least(x, bound) __builtin_wasm_pmax_f32x4(x, bound)
#define v_at_most(x, bound) __builtin_wasm_pmin_f32x4(x, bound)

#define HAS_SQRT
#define v_sqrt(x) __builtin_wasm_sqrt_f32x4(x)

#define HAS_ANY
VECTOR_FUNCTION bool v_any(vmask mask) {
    typedef signed char vbytes __attribute__((vector_size(16)));
    return __builtin_wasm_any_true_v128((vbytes)mask);
}

#define HAS_PAIRS
VECTOR_FUNCTION vint v_load_pairs(const int8_t *from) {
    int8_t narrow __attribute__((vector_size(2 * LANES)));
    __builtin_memcpy(&narrow, from, sizeof narrow);
    return (vint) __builtin_convertvector(narrow, vshort);
}

VECTOR_FUNCTION vint v_dot_pairs(vint data, vint weights, vint sum) {
    const vint pairs = __builtin_wasm_dot_s_i32x4_i16x8((vshort)data, (vshort)weights);
    return AS_INTS(AS_UNSIGNED(sum) + AS_UNSIGNED(pairs));
}

#include "runtime/simd/bundle_fallback.h"

#endif
