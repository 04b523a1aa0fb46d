// Stands in for the AVX-512 header of a bundle named "model", on any x86-64. The vectors are as
// wide, and the dot product is written out as Intel's manual defines vdpbf16ps.
#define LANES 16
#define TARGET
#include "model_vector.h"

#include "model_fallback.h"

static inline float flushed(float x) {
    return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x;
}

__attribute__((noinline)) static void add_products(float *sum, const float *a, const float *b) {
    for (int lane = 0; lane < LANES; lane++)
        sum[lane] = flushed(fmaf(flushed(a[lane]), flushed(b[lane]), flushed(sum[lane])));
}

// The upper half of each lane comes first.
VECTOR_FUNCTION vfloat v_dot_bfloat16(vint data, vint weights, vfloat sum) {
    for (int shift = 0; shift <= 16; shift += 16) {
        const vfloat a = AS_FLOATS(AS_UNSIGNED(data) << shift & 0xffff0000U);
        const vfloat b = AS_FLOATS(AS_UNSIGNED(weights) << shift & 0xffff0000U);
        add_products((float *)&sum, (const float *)&a, (const float *)&b);
    }
    return sum;
}
