// What runtime/simd/bundle_isa.h asks of an instruction set's header, against scalar arithmetic.
#include "vector_suite.h"

EXPANDED_SUITE(SUITE_NAME);

// A test's own function may hold no instruction of the set, since it may have to be skipped.
#define CONTRACT(name)                                                                             \
    static TARGET __attribute__((noinline)) void check_##name(const Machine *machine);             \
    ISA_TEST(name) {                                                                               \
        check_##name(&require_processor()->machine);                                               \
    }                                                                                              \
    static TARGET void check_##name(__attribute__((unused)) const Machine *machine)

static bool same_float(float a, float b) {
    return float_bits(a) == float_bits(b) || (isnan(a) && isnan(b));
}

static int32_t scrambled(int i) {
    return (int32_t)((uint32_t)(i + 1) * 0x9e3779b9U);
}

CONTRACT(the_row_agrees_with_the_header) {
    cr_expect_eq(machine->lanes, LANES);
#ifdef DOT_BYTES
    cr_expect_eq(machine->dot_group, 4);
#else
    cr_expect_eq(machine->dot_group, 2);
#endif
}

CONTRACT(arithmetic_matches_scalars) {
    const float values[] = {-INFINITY, -2.5f, 0, 1.5f, 2.5f, 1.0000001f, INFINITY, NAN};
    for (int i = 0; i < COUNT_OF(values) * COUNT_OF(values); i++) {
        const float a = values[i / COUNT_OF(values)];
        const float b = values[i % COUNT_OF(values)];
        const vfloat x = v_splat(a);
        const vfloat y = v_splat(b);
        CHECK(same_float(v_at_least(x, y)[1], a < b ? b : a), "%g at least %g", a, b);
        CHECK(same_float(v_at_most(x, y)[1], b < a ? b : a), "%g at most %g", a, b);
        CHECK(same_float(v_max(x, y)[1], max_float(a, b)), "max of %g and %g", a, b);
        CHECK(same_float(v_min(x, y)[1], min_float(a, b)), "min of %g and %g", a, b);
        CHECK(same_float(v_sqrt(x)[1], sqrtf(a)), "root of %g", a);
        CHECK(same_float(v_fma(x, y, -x)[1], FMA(a, b, -a)), "FMA of %g and %g", a, b);
        CHECK(same_float(v_exact_fma(x, y, -x)[1], fmaf(a, b, -a)), "fma of %g and %g", a, b);
        CHECK(v_round_within(x, v_splat(-9), v_splat(9))[1] == round_within(a, -9, 9), "%g", a);
    }
}

// Each array has just the elements that may be touched, so AddressSanitizer sees any others.
CONTRACT(partial_vectors_stop_at_their_count) {
    for (int count = 1; count <= LANES; count++) {
        float from[count];
        float to[LANES] = {0};
        for (int i = 0; i < count; i++)
            from[i] = (float)(i + 1);
        const vfloat first = v_load_first(from, count);
        const vfloat odd = v_load_where(from, v_first(count) & -((vint){LANE_NUMBERS} & 1));
        v_store_first(to, v_splat(7), count);
        for (int i = 0; i < LANES; i++) {
            CHECK(first[i] == (i < count ? from[i] : 0), "lane %d of %d", i, count);
            CHECK(odd[i] == (i < count && i % 2 ? from[i] : 0), "lane %d of %d", i, count);
            CHECK(to[i] == (i < count ? 7 : 0), "element %d of %d", i, count);
        }
    }
}

#define CHECK_ROUND_TRIP(name, v)                                                                  \
    do {                                                                                           \
        name##_t narrow[LANES];                                                                    \
        v_store_##name(narrow, v);                                                                 \
        const vint wide = v_load_##name(narrow);                                                   \
        for (int i = 0; i < LANES; i++)                                                            \
            CHECK(narrow[i] == (name##_t)(v)[i] && wide[i] == narrow[i], #name " of %d", (v)[i]);  \
    } while (0)

CONTRACT(narrow_integers_keep_their_low_bits) {
    for (int start = 0; start < 256; start += LANES) {
        vint v = {0};
        for (int i = 0; i < LANES; i++)
            v[i] = scrambled(start + i);
        CHECK_ROUND_TRIP(uint8, v);
        CHECK_ROUND_TRIP(int8, v);
        CHECK_ROUND_TRIP(uint16, v);
        CHECK_ROUND_TRIP(int16, v);
    }
}

CONTRACT(every_float16_is_widened) {
    for (int start = 0; start < 1 << 16; start += LANES) {
        uint16_t codes[LANES];
        for (int i = 0; i < LANES; i++)
            codes[i] = (uint16_t)(start + i);
        const vfloat v = v_load_float16(codes);
        for (int i = 0; i < LANES; i++)
            CHECK(same_float(v[i], narrow_decode(codes[i], FORMAT_FLOAT16)), "code %x", codes[i]);
    }
}

// Every tie and its neighbours, at every exponent of float32.
CONTRACT(float16_rounds_to_even) {
    for (uint32_t high = 0; high < 1 << 20; high++) {
        const vfloat v = AS_FLOATS(AS_UNSIGNED((vint){LANE_NUMBERS} - 1) + (high << 12));
        const vfloat rounded = v_round_float16(v);
        for (int i = 0; i < 3; i++)
            CHECK(same_float(rounded[i], narrow_round(v[i], FORMAT_FLOAT16)), "%a", v[i]);
    }
}

// The first two rounds take the extremes, which an instruction that saturates gets wrong.
CONTRACT(dot_products_are_exact) {
    const int group = machine->dot_group;
    const int lowest = group == 2 ? -255 : machine->dots_signed_bytes ? -128 : 0;
    const int highest = group == 2 ? 255 : lowest + 255;
    for (int round = 0; round < 64; round++) {
        int8_t weights[4 * LANES] = {0};
        int data[4];
        uint32_t word = 0;
        for (int i = 0; i < group * LANES; i++)
            weights[i] = (int8_t)(round < 2 ? -128 : scrambled(round * 64 + i) >> 24);
        for (int k = 0; k < group; k++) {
            const int other =
                lowest + (scrambled(round * 4 + k) >> 8 & 0xffff) % (highest - lowest);
            data[k] = round == 0 ? lowest : round == 1 ? highest : other;
            word |= ((uint32_t)data[k] & ((1U << 32 / group) - 1)) << k * 32 / group;
        }
        const vint columns = group == 2 ? v_load_pairs(weights) : v_load_words(weights);
        const vint sums = v_dot(v_int_splat((int32_t)word), columns, v_int_splat(5));
        for (int lane = 0; lane < LANES; lane++) {
            int expected = 5;
            for (int k = 0; k < group; k++)
                expected += data[k] * weights[lane * group + k];
            CHECK(sums[lane] == expected, "round %d: %d, not %d", round, sums[lane], expected);
        }
    }
}
