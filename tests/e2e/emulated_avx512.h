// Stands in for the AVX-512 header of a bundle named "model", on any x86-64. The vectors are as
// wide, and the dot product is written out as Intel's manual defines vdpbf16ps.
#define LANES 16
#define TARGET
#include "model_vector.h"

#include "model_fallback.h"

static inline float flushed(float x) {
    return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x;
}

__attribute__((noinline, unused)) static void add_products(float *sum, const float *a,
                                                           const float *b) {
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

// ---- What bundle_avx.h does with bytes, by the same manual

#define BYTES(v) ((uint8_t *)&(v))
#define EACH_BYTE(name, formula)                                                                   \
    __attribute__((noinline, unused)) static vint name(vint a, vint b) {                           \
        vint result;                                                                               \
        for (int i = 0; i < 4 * LANES; i++)                                                        \
            BYTES(result)[i] = (uint8_t)(formula);                                                 \
        return result;                                                                             \
    }

EACH_BYTE(v_max_bytes, max_int(BYTES(a)[i], BYTES(b)[i]))
EACH_BYTE(v_bytes_beyond, max_int(BYTES(a)[i] - BYTES(b)[i], 0))
EACH_BYTE(v_excess, max_int(max_int(BYTES(a)[i], BYTES(a)[i ^ 1]) - BYTES(b)[i], 0))
EACH_BYTE(v_pair_of_int8, (int8_t)BYTES(a)[i / 4 * 4 + b[i / 4] + i % 4 / 2] >> 8 * (i % 2))

__attribute__((noinline, unused)) static vint v_multiply_bytes(vint data, vint weights) {
    vshort sums;
    for (int i = 0; i < 4 * LANES; i += 2) {
        const int sum = BYTES(data)[i] * (int8_t)BYTES(weights)[i] +
                        BYTES(data)[i + 1] * (int8_t)BYTES(weights)[i + 1];
        sums[i / 2] = (int16_t)min_int(max_int(sum, INT16_MIN), INT16_MAX);
    }
    return (vint)sums;
}

__attribute__((noinline, unused)) static int32_t all_bits(vint v) {
    int32_t bits = 0;
    for (int lane = 0; lane < LANES; lane++)
        bits |= v[lane];
    return bits;
}

#define v_load_first_words(from, count) AS_INTS(v_load_first((const float *)(from), count))
#define v_safe_terms(excess, terms)                                                                \
    (*(terms) = !all_bits(excess) ? 4 : !(all_bits(excess) & ~0xff00ff) ? 2 : 1)
#define v_any_bit(v, is_set) (*(is_set) = all_bits(v) != 0)
#define v_reload() (void)0
#define v_dot_in_halves(data, weights, part)                                                       \
    AS_INTS((vushort)v_multiply_bytes(data, weights) + (vushort)(part))
#define v_add_halves(part, sum) v_dot_pairs(part, v_int_splat(0x10001), sum)
#define v_dot_by_twos(data, weights, sum) v_add_halves(v_multiply_bytes(data, weights), sum)
#define v_dot_by_fours(data, weights, next_data, next_weights, sum)                                \
    v_add_halves(v_dot_in_halves(data, weights, v_multiply_bytes(next_data, next_weights)), sum)

__attribute__((noinline, unused)) static void split_chunk(const float *from, int count,
                                                          int32_t *planes, float *chunk) {
    float largest = 1e-30f;
    chunk[1] = 0;
    for (int i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf(from[i]));
        chunk[1] -= from[i];
    }
    chunk[0] = largest * 0x1p-22f;
    for (int i = 0; i < count; i++) {
        const uint32_t bytes = ((uint32_t)(int32_t)rintf(from[i] / chunk[0]) + 0x8080U) ^ 0x8080U;
        for (int plane = 0; plane < 4; plane++)
            BYTES(planes[i / 8 * 8 + i % 2 * 4 + plane])[i % 8 / 2] = (uint8_t)(bytes >> 8 * plane);
    }
}

#define SPLIT_CHUNK(from, count, planes, chunk) split_chunk(&(from), count, &(planes), &(chunk))
#define v_dot_nibbles(bytes, nibbles, sums) v_dot_by_twos(nibbles, bytes, sums)
#define v_multiply_nibbles(bytes, nibbles) v_dot_nibbles(bytes, nibbles, v_int_splat(0))
#define v_lower_planes(low, middle) ((low) + (middle)*256)
#define v_high_plane(high) (high)
