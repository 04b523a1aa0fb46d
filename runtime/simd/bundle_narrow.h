// Vectors of 32-bit integers, and the loads and stores that widen and narrow 8-bit and 16-bit
// elements, for one instruction set. bundle_vector.h includes this.
#ifndef BUNDLE_NARROW_H
#define BUNDLE_NARROW_H

typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef int32_t vint_unaligned __attribute__((vector_size(4 * LANES), aligned(4)));

#define AS_INTS(v) ((vint)(v))
#define AS_UNSIGNED(v) ((vuint)(v))
#define v_int_lane v_lane
#define v_to_float(v) __builtin_convertvector(v, vfloat)
#define v_load_int32_private v_load_int32
#define v_store_int32_private v_store_int32

VECTOR_FUNCTION vint v_int_splat(int32_t x) {
    return (vint){EACH_LANE(x)};
}

VECTOR_FUNCTION vint v_load_int32(const int32_t *from) {
    return *(const vint_unaligned *)from;
}

VECTOR_FUNCTION void v_store_int32(int32_t *to, vint v) {
    *(vint_unaligned *)to = v;
}

#if LANES > 4

#define WIDENING(result, name, type, count, mnemonic)                                              \
    VECTOR_FUNCTION result name(const type *from) {                                                \
        result v;                                                                                  \
        __asm__(mnemonic " %1, %0" : "=v"(v) : "m"(*(const type(*)[count])from));                  \
        return v;                                                                                  \
    }

WIDENING(vint, v_load_uint8, uint8_t, LANES, "vpmovzxbd")
WIDENING(vint, v_load_int8, int8_t, LANES, "vpmovsxbd")
WIDENING(vint, v_load_uint16, uint16_t, LANES, "vpmovzxwd")
WIDENING(vint, v_load_int16, int16_t, LANES, "vpmovsxwd")
WIDENING(vfloat, v_load_float16, uint16_t, LANES, "vcvtph2ps")

VECTOR_FUNCTION void v_store_float16(uint16_t *to, vfloat v) {
    __asm__("vcvtps2ph $0, %1, %0" : "=m"(*(uint16_t(*)[LANES])to) : "v"(v));
}

// To the nearest integer, which must be below 2^22 in size.
VECTOR_FUNCTION vint v_round(vfloat x) {
    vint rounded;
    __asm__("vcvtps2dq %1, %0" : "=v"(rounded) : "v"(x));
    return rounded;
}
#define HAS_ROUND

#if LANES == 16

VECTOR_FUNCTION void v_store_uint8(uint8_t *to, vint v) {
    __asm__("vpmovdb %1, %0" : "=m"(*(uint8_t(*)[LANES])to) : "v"(v));
}

VECTOR_FUNCTION void v_store_uint16(uint16_t *to, vint v) {
    __asm__("vpmovdw %1, %0" : "=m"(*(uint16_t(*)[LANES])to) : "v"(v));
}

#else

// A shuffle gathers the low parts within each half of the vector, and the halves are then joined.
#define NARROWING(name, type, order, join)                                                         \
    VECTOR_FUNCTION void name(type *to, vint v) {                                                  \
        const vint low_parts = {order, order};                                                     \
        vint high;                                                                                 \
        __asm__("vpshufb %2, %0, %0\nvextracti128 $1, %0, %x1\n" join " %x1, %x0, %x0"             \
                : "+x"(v), "=x"(high)                                                              \
                : "x"(low_parts));                                                                 \
        __builtin_memcpy(to, &v, LANES * sizeof *to);                                              \
    }

#define LOW_BYTES 0x0c080400, 0, 0, 0
#define LOW_HALVES 0x05040100, 0x0d0c0908, 0, 0
NARROWING(v_store_uint8, uint8_t, LOW_BYTES, "vpunpckldq")
NARROWING(v_store_uint16, uint16_t, LOW_HALVES, "vpunpcklqdq")

#endif

#else

#define WIDENING(name, type)                                                                       \
    VECTOR_FUNCTION vint name(const type *from) {                                                  \
        type narrow __attribute__((vector_size(LANES * sizeof(type))));                            \
        __builtin_memcpy(&narrow, from, sizeof narrow);                                            \
        return __builtin_convertvector(narrow, vint);                                              \
    }

#define NARROWING(name, type)                                                                      \
    VECTOR_FUNCTION void name(type *to, vint v) {                                                  \
        typedef type vnarrow __attribute__((vector_size(LANES * sizeof(type))));                   \
        const vnarrow narrow = __builtin_convertvector(v, vnarrow);                                \
        __builtin_memcpy(to, &narrow, sizeof narrow);                                              \
    }

WIDENING(v_load_uint8, uint8_t)
WIDENING(v_load_int8, int8_t)
WIDENING(v_load_uint16, uint16_t)
WIDENING(v_load_int16, int16_t)
NARROWING(v_store_uint8, uint8_t)
NARROWING(v_store_uint16, uint16_t)

VECTOR_FUNCTION vfloat v_load_float16(const uint16_t *from) {
    vfloat v;
#ifdef __aarch64__
    __asm__("ldr %d0, %1\nfcvtl %0.4s, %0.4h" : "=w"(v) : "Q"(*(const uint16_t(*)[LANES])from));
#else
    for (int lane = 0; lane < LANES; lane++)
        v[lane] = narrow_decode(from[lane], FORMAT_FLOAT16);
#endif
    return v;
}

VECTOR_FUNCTION void v_store_float16(uint16_t *to, vfloat v) {
#ifdef __aarch64__
    __asm__("fcvtn %1.4h, %1.4s\nstr %d1, %0" : "=Q"(*(uint16_t(*)[LANES])to), "+w"(v));
#else
    for (int lane = 0; lane < LANES; lane++)
        to[lane] = (uint16_t)narrow_encode(v[lane], FORMAT_FLOAT16);
#endif
}

#endif

#define v_store_int8(to, v) v_store_uint8((uint8_t *)(to), v)
#define v_store_int16(to, v) v_store_uint16((uint16_t *)(to), v)

VECTOR_FUNCTION vfloat v_round_float16(vfloat v) {
    uint16_t codes[LANES];
    v_store_float16(codes, v);
    return v_load_float16(codes);
}

// ---- Dot products. `v_dot` adds to each lane of `sum` the exact products of the elements in
// `data`, which are one word of a row, with that lane's int8 weights from `v_load_words`. The
// elements are four bytes with DOT_PRODUCTS, unsigned on x86 and signed on Arm; or else two int16.

VECTOR_FUNCTION int32_t load_word(const void *from) {
    int32_t word;
    __builtin_memcpy(&word, from, sizeof word);
    return word;
}

#if DOT_PRODUCTS

VECTOR_FUNCTION vint v_load_words(const int8_t *from) {
    vint words;
    __builtin_memcpy(&words, from, sizeof words);
    return words;
}

VECTOR_FUNCTION vint v_dot(vint data, vint weights, vint sum) {
#if LANES == 16
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(data), "v"(weights));
#elif LANES == 8
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(data), "x"(weights));
#elif defined(__aarch64__)
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(data), "w"(weights));
#else
    for (int i = 0; i < 4 * LANES; i++)
        sum[i / 4] += ((const int8_t *)&data)[i] * ((const int8_t *)&weights)[i];
#endif
    return sum;
}

#elif LANES > 4

// The instruction that multiplies bytes, vpmaddubsw, would saturate.
WIDENING(vint, v_load_words, int8_t, 2 * LANES, "vpmovsxbw")

VECTOR_FUNCTION vint v_dot(vint data, vint weights, vint sum) {
    vint pairs;
    __asm__("vpmaddwd %3, %2, %1\nvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(pairs)
            : "v"(data), "v"(weights));
    return sum;
}

#else

typedef int16_t vshort __attribute__((vector_size(4 * LANES)));

VECTOR_FUNCTION vint v_load_words(const int8_t *from) {
    int8_t narrow __attribute__((vector_size(2 * LANES)));
    __builtin_memcpy(&narrow, from, sizeof narrow);
    return (vint) __builtin_convertvector(narrow, vshort);
}

// A product of a centred byte and a weight fits in 16 bits.
VECTOR_FUNCTION vint v_dot(vint data, vint weights, vint sum) {
    const vshort products = (vshort)data * (vshort)weights;
#ifdef __aarch64__
    __asm__("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products));
#else
    for (int i = 0; i < 2 * LANES; i++)
        sum[i / 2] += products[i];
#endif
    return sum;
}

#endif

#if LANES > 4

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

#if DOT_PRODUCTS

#define v_dot_nibbles(bytes, nibbles, sums) v_dot(nibbles, bytes, sums)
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

// Both halves of each lane, times `weight`.
VECTOR_FUNCTION vint v_plane_sum(vint sums, int32_t weight) {
    __asm__("vpmaddwd %1, %0, %0" : "+v"(sums) : "vm"(v_int_splat(weight * 0x10001)));
    return sums;
}

#endif

VECTOR_FUNCTION vfloat v_join_planes(vint low, vint middle, vint high) {
    return v_fma(v_to_float(v_plane_sum(high, 1)), v_splat(65536.0f),
                 v_to_float(v_plane_sum(low, 1) + v_plane_sum(middle, 256)));
}

#endif
#endif
