// Functions that move values between lanes, and the rarer conversions. This is both C and OpenCL C.
// In C, every pattern is a constant once its function is inlined, so it becomes a few shuffles.
#ifndef BUNDLE_LANES_H
#define BUNDLE_LANES_H

#ifdef __OPENCL_C_VERSION__

#define LANE_INDEX ((vint)(LANE_NUMBERS))
#define v_to_int(v) VECTOR(convert_int)(v)
#define v_truncated_quotient(a, b) ((a) / (b))
#define UNROLLED
#define INDEPENDENT

#define LOAD_EVERY(suffix, element, vector, whole)                                                 \
    VECTOR_FUNCTION vector v_load_every##suffix(GLOBAL const element *from, int stride,            \
                                                int64_t count) {                                   \
        ALIGNED whole lanes[LANES];                                                                \
        for (int lane = 0; lane < LANES; lane++)                                                   \
            lanes[lane] = lane < lanes_among(count) ? from[lane * stride] : 0;                     \
        return v_load(lanes);                                                                      \
    }

VECTOR_FUNCTION vfloat v_load_every_where(GLOBAL const float *from, int stride, vmask mask) {
    ALIGNED float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = v_mask_lane(mask, lane) ? from[lane * stride] : 0.0f;
    return v_load(lanes);
}

#define INTERLEAVE(first, count)                                                                   \
    do {                                                                                           \
        __typeof__(first) *words = &(first), copy[count * LANES];                                  \
        for (int i = 0; i < count * LANES; i++)                                                    \
            copy[i] = words[i];                                                                    \
        for (int i = 0; i < count * LANES; i++)                                                    \
            words[i] = copy[i % count * LANES + i / count];                                        \
    } while (0)
#define TRANSPOSE(first) INTERLEAVE(first, LANES)
#define TRANSPOSE_IN_MEMORY TRANSPOSE

#else

#define LANE_INDEX ((vint){LANE_NUMBERS})
#define v_to_int(v) __builtin_convertvector(v, vint)

// These stand before a loop: one of few trips, and one of short trips of which none reads what
// another writes.
#define UNROLLED _Pragma("GCC unroll 16")
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

// No processor divides vectors of integers, but a quotient of doubles truncates to the same.
VECTOR_FUNCTION vint v_truncated_quotient(vint a, vint b) {
    ALIGNED int32_t top[LANES], bottom[LANES];
    v_store_int32(top, a);
    v_store_int32(bottom, b);
    for (int lane = 0; lane < LANES; lane++)
        top[lane] = (int32_t)((double)top[lane] / bottom[lane]);
    return v_load_int32(top);
}

// Each lane takes the one that `places` names among those of `a` and then `b`, modulo their number.
#define SHUFFLED_LANE(lane, a, b, places)                                                          \
    ((places)[lane] & LANES ? b : a)[(places)[lane] & (LANES - 1)]
VECTOR_FUNCTION vfloat v_shuffle(vfloat a, vfloat b, vint places) {
#ifdef __clang__
    return (vfloat){EACH_LANE(SHUFFLED_LANE, a, b, places)};
#else
    return __builtin_shuffle(a, b, places);
#endif
}

// Every stride-th lane of `stride` vectors, which are two to four. The last begins with `overlap`
// lanes that the one before has too.
VECTOR_FUNCTION vfloat v_thin(const vfloat *parts, int stride, int overlap) {
    const vint places =
        LANE_INDEX * stride + ((LANE_INDEX * stride >= (stride - 1) * LANES) & overlap);
    const vfloat first = v_shuffle(parts[0], parts[1], places);
    if (stride == 2)
        return first;
    return v_shuffle(first, v_shuffle(parts[2], parts[stride - 1], places),
                     LANE_INDEX + ((places >= 2 * LANES) & LANES));
}

// Reads `count` elements that lie 2, 3 or 4 apart, or backwards if `stride` is -1. It touches
// nothing beyond the first and the last of them. The other lanes are zero.
#define LOAD_EVERY(suffix, element, vector, whole)                                                 \
    VECTOR_FUNCTION vector v_load_every##suffix(const element *from, int stride, int64_t count) {  \
        if (stride < 0)                                                                            \
            return (vector)v_shuffle((vfloat)v_load_first##suffix(from + 1 - count, count),        \
                                     v_splat(0), (int32_t)count - 1 - LANE_INDEX);                 \
        /* Few sets can load a part of a vector of bytes. */                                       \
        const int overlap = sizeof *from == 1 && count == LANES ? stride - 1 : 0;                  \
        vfloat parts[4] = {0};                                                                     \
        _Pragma("GCC unroll 4") for (int i = 0; i < stride; i++) {                                 \
            const int64_t start = i * LANES - (i == stride - 1) * overlap;                         \
            const int64_t left = (count - 1) * stride + 1 - start;                                 \
            parts[i] =                                                                             \
                (vfloat)v_load_first##suffix(from + start, min_int(max_int(left, 0), LANES));      \
        }                                                                                          \
        return (vector)(overlap ? v_thin(parts, stride, stride - 1) : v_thin(parts, stride, 0));   \
    }

// Likewise, for the lanes of a mask and a positive stride.
VECTOR_FUNCTION vfloat v_load_every_where(const float *from, int stride, vmask mask) {
    vfloat parts[4] = {0};
#pragma GCC unroll 4
    for (int i = 0; i < stride; i++) {
        const vint places = LANE_INDEX + i * LANES;
        const vint readers =
            v_int_select(places % stride == 0, places / stride, v_int_splat(LANES));
        parts[i] = v_load_where(from + i * LANES,
                                AS_MASK(v_shuffle(AS_FLOATS(mask), v_splat(0), readers)));
    }
    return v_thin(parts, stride, 0);
}

typedef float vwords __attribute__((vector_size(4 * LANES), may_alias));

// Interleaves `count` vectors, a power of two, which lie `step` apart. It moves `unit` lanes at a
// time, within each run of `width`. Each round is a perfect shuffle.
VECTOR_FUNCTION void zip(vwords *v, int count, int step, int unit, int width) {
    const vint place = LANE_INDEX & (width - 1);
    const vint zipped = (LANE_INDEX & (-width | (unit - 1))) + (place >> 1 & -unit) +
                        (((place & unit) != 0) & LANES);
    vfloat rows[LANES];
#pragma GCC unroll 2
    for (int done = 1; done < count; done *= 2) {
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            rows[i] =
                v_shuffle(v[i / 2 * step], v[(i + count) / 2 * step], zipped + i % 2 * width / 2);
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            v[i * step] = rows[i];
    }
}

// Takes the first lanes of two to four vectors, then their second lanes, and so on.
VECTOR_FUNCTION void interleave(void *vectors, int count) {
    vwords *v = vectors;
    vfloat rows[3];
    if (count == 3) {
#pragma GCC unroll 3
        for (int i = 0; i < 3; i++) {
            const vint source = (LANE_INDEX + i * LANES) % 3, lane = (LANE_INDEX + i * LANES) / 3;
            const vfloat pairs = v_shuffle(v[0], v[1], lane + ((source == 1) & LANES));
            rows[i] = v_shuffle(pairs, v[2], v_int_select(source == 2, lane + LANES, LANE_INDEX));
        }
        v[0] = rows[0], v[1] = rows[1], v[2] = rows[2];
    } else {
        zip(v, count, 1, 1, LANES);
    }
}

// Shuffles within four lanes are the cheapest, so small squares are transposed and then exchanged.
VECTOR_FUNCTION void transpose(void *vectors) {
    vwords *v = vectors;
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i += 4)
        zip(v + i, 4, 1, 1, 4);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        zip(v + i, LANES / 4, 4, 4, LANES);
}

// That is long, so the kernels that gain little from keeping a square in registers share one copy.
static TARGET __attribute__((noinline, unused)) void transpose_in_memory(void *vectors) {
    transpose(vectors);
}

// `first` is the first element of a local array of 32-bit values.
#define INTERLEAVE(first, count) interleave(&(first), count)
#define TRANSPOSE(first) transpose(&(first))
#define TRANSPOSE_IN_MEMORY(first) transpose_in_memory(&(first))

#endif

LOAD_EVERY(, float, vfloat, float)
LOAD_EVERY(_uint8, uint8_t, vint, int32_t)
LOAD_EVERY(_int8, int8_t, vint, int32_t)
LOAD_EVERY(_int32, int32_t, vint, int32_t)

// An index as a vector: start + stride * lane. The stride is below 2^16 in size.
VECTOR_FUNCTION vint v_int_ramp(int64_t start, int32_t stride) {
    return AS_INTS(AS_UNSIGNED(v_int_splat((int32_t)start)) + AS_UNSIGNED(LANE_INDEX * stride));
}

VECTOR_FUNCTION vfloat v_ramp(int64_t start, int32_t stride) {
    if (-(1 << 30) < start && start < 1 << 30)
        return v_to_float(v_int_ramp(start, stride));
    ALIGNED float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (float)(start + (int64_t)stride * lane);
    return v_load_private(lanes);
}

// The low 32 bits of truncate_float. Multiples of 2^32 are taken away first, which is exact.
VECTOR_FUNCTION vint v_truncate(vfloat x) {
    const vfloat wrap = v_splat(0x1p32f);
    if (!v_any(AS_MASK(v_fabs(x)) >= AS_MASK(v_splat(0x1p31f)))) // which includes NaN
        return v_to_int(x);
    x = v_select(v_fabs(x) < v_splat(0x1p55f), x, v_splat(0));
    x = x - v_rint(x * v_splat(0x1p-32f)) * wrap;
    return v_to_int(v_select(x < v_splat(0x1p31f), x, x - wrap));
}

// As floor_div and floor_mod.
VECTOR_FUNCTION vint v_int_div(vint a, vint b) {
    const vmask is_special = (b == 0) | (b == -1);
    const vint divisor = v_int_select(is_special, v_int_splat(1), b);
    const vint quotient = v_truncated_quotient(a, divisor);
    const vmask is_above = (quotient * divisor != a) & ((a ^ b) < 0);
    return v_int_select(is_special, AS_INTS(AS_UNSIGNED(a) * AS_UNSIGNED(b)), quotient + is_above);
}

VECTOR_FUNCTION vint v_int_mod(vint a, vint b) {
    return AS_INTS(AS_UNSIGNED(a) - AS_UNSIGNED(v_int_div(a, b)) * AS_UNSIGNED(b)) & (b != 0);
}

// The mask of one lane, or of none if there is no such lane.
VECTOR_FUNCTION vmask v_only(int64_t lane) {
    return LANE_INDEX == v_int_splat((uint64_t)lane < LANES ? (int32_t)lane : -1);
}

#define v_load_bool(from) (v_load_uint8(from) != 0)
#define v_load_first_bool(from, count) (v_load_first_uint8(from, count) != 0)
#define v_store_bool(to, mask) v_store_uint8(to, (mask)&1)
#define v_store_first_bool(to, mask, count) v_store_first_uint8(to, (mask)&1, count)

#endif
