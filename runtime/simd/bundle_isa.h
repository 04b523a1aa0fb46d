// The contract between the kernels and an instruction set's header. A bundle's kernels include one
// such header, which targets/cpu/isa.c names. Its functions enable the set themselves, so a plain
// `cc -O2` builds them. <immintrin.h> is avoided because it takes longer to parse than a model.
//
// Every header provides
//   KERNEL             what stands before the name of a kernel
//   EXTERN_KERNEL      the same for one that another file uses
//   STAGE              the same for a part of a kernel, which must be inlined into it
//   ALIGNED            aligns a local array for vectors
//   PREFETCH(address)  a hint, which may do nothing
//   FMA(a, b, c)       a * b + c, rounded once or twice, but always in the same way
//
// That is all for a set without vectors. A set with vectors has three steps.
//
// 1. It defines LANES (4, 8 or 16 floats) and TARGET (the attribute that enables its instructions),
//    and includes bundle_vector.h for the types and the macros above. Before that, it may define
//      LACKS_FMA                      a * b + c is rounded twice, and v_fma is given
//      DOT_BYTES(sum, data, weights)  adds four products of bytes to each lane of `sum`, exactly.
//                                     The machine's `dot_group` is then 4, and otherwise 2
//
// 2. It defines any of these groups of functions, each with its macro. All are optional.
//      HAS_FMA       v_fma
//      HAS_DOUBLE_FMA  v_double_fma
//      HAS_SQRT      v_sqrt
//      HAS_BOUNDS    v_at_least, v_at_most
//      HAS_EXTREMES  v_max, v_min
//      HAS_SCALING   v_power_times
//      HAS_ROUND     v_round
//      HAS_ANY       v_any
//      HAS_MASKED    v_load_where
//      HAS_PARTIAL   v_load_first, v_store_first
//      HAS_PARTIAL_INTEGERS  the same with the suffixes _uint8, _int8 and _int32
//      HAS_WIDENING  v_load_uint8, v_load_int8, v_load_uint16, v_load_int16
//      HAS_NARROWING v_store_uint8, v_store_uint16
//      HAS_FLOAT16   v_load_float16, v_store_float16
//      HAS_PAIRS     v_load_pairs, v_dot_pairs
//
// 3. It includes bundle_fallback.h, which has a plain version of each function, under a comment
//    that says what it must do, and which builds everything else on them.
//
// A machine that `has_saturating_dots`, `has_one_integer_multiplier` or `splits_rows` also needs
// that part of bundle_avx.h. One that `dots_bfloat16` needs v_dot_bfloat16, as in bundle_avx512.h.
// One that `has_slow_floats`, or has a `dot_group` but no vectors, needs those of
// bundle_cortex_m.h. One with a `step_hint` defines the macro of that name.
// tests/unit/test_vector_contract.c holds every header to this contract.
#ifndef BUNDLE_ISA_H
#define BUNDLE_ISA_H

// Multiply-adds are fused exactly where the code says so, under every compiler.
#if defined(__clang__)
#pragma clang fp contract(off)
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off")
#endif

#include "runtime/core/bundle_scalar.h"

#endif
