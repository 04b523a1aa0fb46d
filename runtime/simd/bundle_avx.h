// The instructions that AVX2 and AVX-512 spell alike, whatever the width. Either's header includes
// this in place of bundle_fallback.h.
#ifndef BUNDLE_AVX_H
#define BUNDLE_AVX_H

// GCC cannot align Windows' stack beyond 16 bytes, yet moves wider vectors to it as if it had (its
// bug 54412). So the assembler is told to make every such move an unaligned one, which is as fast.
#if defined(_WIN32) && !defined(__clang__)
#define UNALIGN(aligned, unaligned)                                                                \
    ".macro " aligned " operands:vararg\n" unaligned " \\operands\n.endm\n"
__asm__(UNALIGN("vmovaps", "vmovups") UNALIGN("vmovapd", "vmovupd") UNALIGN("vmovdqa", "vmovdqu")
            UNALIGN("vmovdqa32", "vmovdqu32") UNALIGN("vmovdqa64", "vmovdqu64"));
#endif

// The compilers' builtins for these differ; the instructions do not.
#define HAS_BOUNDS
VECTOR_FUNCTION vfloat v_at_least(vfloat x, vfloat bound) {
    __asm__("vmaxps %1, %2, %0" : "=v"(x) : "v"(x), "v"(bound));
    return x;
}

VECTOR_FUNCTION vfloat v_at_most(vfloat x, vfloat bound) {
    __asm__("vminps %1, %2, %0" : "=v"(x) : "v"(x), "v"(bound));
    return x;
}

#define HAS_DOUBLE_FMA
VECTOR_FUNCTION vint v_double_fma(vdoubles a, vint b, vint c) {
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

#define HAS_SQRT
VECTOR_FUNCTION vfloat v_sqrt(vfloat x) {
    __asm__("vsqrtps %1, %0" : "=v"(x) : "v"(x));
    return x;
}

#define HAS_ROUND
VECTOR_FUNCTION vint v_round(vfloat x) {
    vint rounded;
    __asm__("vcvtps2dq %1, %0" : "=v"(rounded) : "v"(x));
    return rounded;
}

#define WIDENING(result, name, type, count, mnemonic)                                              \
    VECTOR_FUNCTION result name(const type *from) {                                                \
        result v;                                                                                  \
        __asm__(mnemonic " %1, %0" : "=v"(v) : "m"(*(const type(*)[count])from));                  \
        return v;                                                                                  \
    }

#define HAS_WIDENING
WIDENING(vint, v_load_uint8, uint8_t, LANES, "vpmovzxbd")
WIDENING(vint, v_load_int8, int8_t, LANES, "vpmovsxbd")
WIDENING(vint, v_load_uint16, uint16_t, LANES, "vpmovzxwd")
WIDENING(vint, v_load_int16, int16_t, LANES, "vpmovsxwd")

#define HAS_FLOAT16
WIDENING(vfloat, v_load_float16, uint16_t, LANES, "vcvtph2ps")

VECTOR_FUNCTION void v_store_float16(uint16_t *to, vfloat v) {
    __asm__("vcvtps2ph $0, %1, %0" : "=m"(*(uint16_t(*)[LANES])to) : "v"(v));
}

#define HAS_PAIRS
WIDENING(vint, v_load_pairs, int8_t, 2 * LANES, "vpmovsxbw")

VECTOR_FUNCTION vint v_dot_pairs(vint data, vint weights, vint sum) {
    vint pairs;
    __asm__("vpmaddwd %3, %2, %1\nvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(pairs)
            : "v"(data), "v"(weights));
    return sum;
}

#include "runtime/simd/bundle_fallback.h"

// ---- Products of unsigned bytes of data and signed weights, in 16-bit sums that could overflow

#ifndef DOT_BYTES

#define BYTE_OPERATION(name, mnemonic)                                                             \
    VECTOR_FUNCTION vint name(vint a, vint b) {                                                    \
        __asm__(mnemonic " %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));                                \
        return a;                                                                                  \
    }

BYTE_OPERATION(v_multiply_bytes, "vpmaddubsw")
BYTE_OPERATION(v_max_bytes, "vpmaxub")
BYTE_OPERATION(v_shuffle_bytes, "vpshufb")
BYTE_OPERATION(v_bytes_beyond, "vpsubusb")

VECTOR_FUNCTION vint v_load_first_words(const void *from, int64_t count) {
    return AS_INTS(v_load_where(from, v_first(count)));
}

// Each word's two bytes from `first` on, widened to int16.
VECTOR_FUNCTION vint v_pair_of_int8(vint words, vint first) {
    const vint places = 0x01010000 + ((vint){LANE_NUMBERS} & 3) * 0x04040404 + first * 0x01010101;
    return v_odd_int8(v_shuffle_bytes(words, places));
}

// How far the larger byte of each pair in `data` lies beyond each of that pair's two limits.
VECTOR_FUNCTION vint v_excess(vint data, vint limits) {
    const vint swapped = 0x02030001 + ((vint){LANE_NUMBERS} & 3) * 0x04040404;
    return v_bytes_beyond(v_max_bytes(data, v_shuffle_bytes(data, swapped)), limits);
}

// A pair's first limit is for sums of four products, and its second for sums of two.
VECTOR_FUNCTION void v_safe_terms(vint excess, int32_t *terms) {
    *terms = !v_share_bits(excess, excess)                   ? 4
             : !v_share_bits(excess, v_int_splat(~0xff00ff)) ? 2
                                                             : 1;
}

VECTOR_FUNCTION void v_any_bit(vint v, int32_t *is_set) {
    *is_set = v_share_bits(v, v);
}

// Has the compiler load the next operands again. It would otherwise keep them, and spill the sums.
VECTOR_FUNCTION void v_reload(void) {
    __asm__ volatile("" : : : "memory");
}

// Each half of a lane of `part` is a 16-bit sum.
VECTOR_FUNCTION vint v_dot_in_halves(vint data, vint weights, vint part) {
    vint pairs;
    __asm__("vpmaddubsw %3, %2, %1\nvpaddw %1, %0, %0"
            : "+v"(part), "=&v"(pairs)
            : "v"(data), "v"(weights));
    return part;
}

#define v_add_halves(part, sum) v_dot_pairs(part, v_int_splat(0x10001), sum)

VECTOR_FUNCTION vint v_dot_by_twos(vint data, vint weights, vint sum) {
    vint part;
    __asm__("vpmaddubsw %3, %2, %1\nvpmaddwd %4, %1, %1\nvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(part)
            : "v"(data), "v"(weights), "vm"(v_int_splat(0x10001)));
    return sum;
}

VECTOR_FUNCTION vint v_dot_by_fours(vint data, vint weights, vint next_data, vint next_weights,
                                    vint sum) {
    static const vint ones = {EACH_LANE(SAME_LANE, 0x10001)}; // AVX2 has no register left for them
    vint part;
    vint next_part;
    __asm__("vpmaddubsw %4, %3, %1\nvpmaddubsw %6, %5, %2\nvpaddw %2, %1, %1\n"
            "vpmaddwd %7, %1, %1\nvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(part), "=&v"(next_part)
            : "v"(data), "v"(weights), "v"(next_data), "v"(next_weights), "m"(ones));
    return sum;
}

// ---- Winograd's inner product, of int16

// Adds both halves of (x + v) * (y + w) to each lane of `sum`.
VECTOR_FUNCTION vint v_dot_crossed(vint x, vint w, vint y, vint v, vint sum) {
    vint left;
    vint right;
    __asm__("vpaddw %6, %3, %1\nvpaddw %4, %5, %2\nvpmaddwd %2, %1, %1\nvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(left), "=&v"(right)
            : "v"(x), "v"(w), "v"(y), "v"(v));
    return sum;
}

// The sum of all the lanes, in each.
#define STEP_INT_SUM(other) v = AS_INTS(AS_UNSIGNED(v) + AS_UNSIGNED(other));
VECTOR_FUNCTION vint v_int_total(vint v) {
    FOLD_STEPS(STEP_INT_SUM)
    return v;
}

#endif

// ---- One row times 4-bit weights

// Rounds `count` floats, a multiple of 8, to 24-bit multiples of chunk[0], and sets chunk[1] to
// their negated sum. Each eight become, for the even and then the odd ones, a word of their low
// bytes, one of their middle bytes, one of their high bytes and one that is unused. All are signed.
VECTOR_FUNCTION void split_chunk(const float *from, int count, int32_t *planes, float *chunk) {
    const vint lane = {LANE_NUMBERS};
    const vint evens_first = (lane & 8) | (lane & 3) << 1 | (lane & 4) >> 2;
    const vint transposed = 0x0c080400 + (lane & 3) * 0x01010101;
    vfloat largest = v_splat(1e-30f);
    vfloat sum = v_splat(0.0f);
    for (int i = 0; i < count; i += LANES) {
        const vfloat x = count - i < LANES ? v_load_first(from + i, 8) : v_load(from + i);
        largest = v_max(largest, v_fabs(x));
        sum -= x;
    }
    chunk[0] = v_lane_max(largest) * 0x1p-22f;
    chunk[1] = v_lane_sum(sum);
    const vfloat steps = v_splat(1.0f / chunk[0]);
    for (int i = 0; i < count; i += LANES) {
        const vfloat x = count - i < LANES ? v_load_first(from + i, 8) : v_load(from + i);
        // Adding 128 to the lower bytes carries what taking it away again borrows.
        vint bytes = AS_INTS((AS_UNSIGNED(v_round(x * steps)) + 0x8080U) ^ 0x8080U);
        __asm__("vpermd %0, %1, %0\nvpshufb %2, %0, %0"
                : "+&v"(bytes)
                : "v"(evens_first), "v"(transposed));
        __builtin_memcpy(planes + i, &bytes, count - i < LANES ? 8 * sizeof *planes : sizeof bytes);
    }
}

#define SPLIT_CHUNK(from, count, planes, chunk) split_chunk(&(from), count, &(planes), &(chunk))

#ifdef DOT_BYTES

#define v_dot_nibbles(bytes, nibbles, sums) v_dot(nibbles, bytes, sums)
#define v_multiply_nibbles(bytes, nibbles) v_dot_nibbles(bytes, nibbles, v_int_splat(0))
#define v_plane_sum(sums, weight) ((sums) * (weight))

#else

// Two products of a nibble and a byte cannot saturate, and eight such pairs fit in 16 bits.
VECTOR_FUNCTION vint v_dot_nibbles(vint bytes, vint nibbles, vint sums) {
    vint pairs;
    __asm__("vpmaddubsw %2, %3, %1\nvpaddw %1, %0, %0"
            : "+v"(sums), "=&v"(pairs)
            : "v"(bytes), "v"(nibbles));
    return sums;
}

#define v_multiply_nibbles(bytes, nibbles) v_multiply_bytes(nibbles, bytes)

// Both halves of each lane, times `weight`.
VECTOR_FUNCTION vint v_plane_sum(vint sums, int32_t weight) {
    __asm__("vpmaddwd %1, %0, %0" : "+v"(sums) : "vm"(v_int_splat(weight * 0x10001)));
    return sums;
}

#endif

#define v_lower_planes(low, middle) (v_plane_sum(low, 1) + v_plane_sum(middle, 256))
#define v_high_plane(high) v_plane_sum(high, 1)

#endif
