// What the kernels expect of C and of the vector header, in OpenCL C 1.2. The runtime defines
// KERNEL_SET to choose among the sets, and CPU_KERNELS too if that is the one for CPU devices.
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef uchar uint8_t;
typedef ushort uint16_t;
typedef uint uint32_t;
typedef ulong uint64_t;

#define INT64_MIN LONG_MIN
#define SCALAR_FUNCTION static inline
#define VECTOR_FUNCTION static inline __attribute__((always_inline))
#define STAGE VECTOR_FUNCTION void
#define ALIGNED __attribute__((aligned(4 * LANES)))
#define GLOBAL __global

// Where the hardware has no fused multiply-add, a driver spends a hundred instructions on one.
#ifdef LACKS_FMA
#define FMA(a, b, c) ((a) * (b) + (c))
#else
#define FMA(a, b, c) fma(a, b, c)
#endif

// Divisions of 32-bit indices. `divider` is divider_for(b); the fast forms need a >= 0.
SCALAR_FUNCTION int fast_div_by(int a, int b, long divider) {
    (void)b;
    return (int)(mul_hi(2 * (uint)a, (uint)divider) >> (uint)(divider >> 32));
}

SCALAR_FUNCTION int floor_div_by(int a, int b, long divider) {
    const int sign = b ? a >> 31 : 0;
    return fast_div_by(a ^ sign, b, divider) ^ sign;
}

SCALAR_FUNCTION int fast_mod_by(int a, int b, long divider) {
    return b ? a - fast_div_by(a, b, divider) * b : 0;
}

SCALAR_FUNCTION int floor_mod_by(int a, int b, long divider) {
    return b ? (int)((uint)a - (uint)floor_div_by(a, b, divider) * (uint)b) : 0;
}

SCALAR_FUNCTION int floor_div_int32(int a, int b) {
    return b ? a / b - (a % b != 0 && (a < 0) != (b < 0)) : 0;
}

SCALAR_FUNCTION int floor_mod_int32(int a, int b) {
    return !b ? 0 : a % b != 0 && (a < 0) != (b < 0) ? a % b + b : a % b;
}

// The scratch begins with a counter of tasks, which is zero between kernels.
#define GROUP_SCRATCH (scratch + 64 + get_group_id(0) * scratch_bytes)

#ifdef CPU_KERNELS

#define LANES 16
#define VECTOR(name) name##16
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define FOLD_STEPS(step)                                                                           \
    step(v.s89abcdef01234567) step(v.s45670123cdef89ab) step(v.s23016745ab89efcd)                  \
        step(v.s1032547698badcfe)
#define v_lane(v, lane) (((const float *)&(v))[lane])
#define v_int_lane(v, lane) (((const int *)&(v))[lane])

// Whoever draws the last ticket resets the counter, since all the others have stopped drawing.
SCALAR_FUNCTION long next_task(__global char *scratch, long tasks) {
    const long task = atomic_inc((__global uint *)scratch);
    if (task == tasks + (long)get_num_groups(0) - 1)
        atomic_xchg((__global uint *)scratch, 0);
    return task;
}

#define FOR_EACH_TASK(type, task) for (type task; (task = next_task(scratch, tasks)) < tasks;)

#else

#define LANES 4
#define VECTOR(name) name##4
#define LANE_NUMBERS 0, 1, 2, 3
#define FOLD_STEPS(step) step(v.zwxy) step(v.yxwz)
#define v_lane(v, lane) ((lane) == 0 ? (v).x : (lane) == 1 ? (v).y : (lane) == 2 ? (v).z : (v).w)
#define v_int_lane v_lane

#define FOR_EACH_TASK(type, task)                                                                  \
    for (type task = get_group_id(0); task < tasks; task += get_num_groups(0))

#endif

typedef VECTOR(float) vfloat;
typedef VECTOR(int) vmask;
typedef VECTOR(int) vint;
typedef VECTOR(uint) vuint;

// OpenCL's own `prefetch` does nothing on the drivers for processors.
#if defined(CPU_KERNELS) && defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#else
#define PREFETCH(address)
#endif

#define AS_MASK(v) VECTOR(as_int)(v)
#define AS_FLOATS(m) VECTOR(as_float)(m)

#define AS_INTS AS_MASK
#define AS_UNSIGNED(v) VECTOR(as_uint)(v)

#define v_mask_lane(m, lane) (v_int_lane(m, lane) != 0)
#define v_splat(x) ((vfloat)(x))
#define v_load(from) VECTOR(vload)(0, from)
#define v_store(to, v) VECTOR(vstore)(v, 0, to)
#define v_load_aligned(from) (*(__global const vfloat *)(from))
#define v_store_aligned(to, v) (*(__global vfloat *)(to) = (v))
#define v_load_local(from) (*(__local const vfloat *)(from))
#define v_store_local(to, v) (*(__local vfloat *)(to) = (v))
#define v_load_private v_load
#define v_store_private v_store
#define v_fma FMA
#define v_sqrt(x) sqrt(x)
#define v_select(mask, a, b) ((mask) ? (a) : (b))

// Mesa 22 miscompiles a loop's int compared with a constant long.
VECTOR_FUNCTION int lanes_among(int64_t count) {
    return (int)clamp(count, 0L, (long)LANES);
}

#define v_int_splat(x) ((vint)((int)(x)))
#define v_to_float(v) VECTOR(convert_float)(v)
#define v_load_int32 v_load
#define v_load_int32_private v_load
#define v_load_int32_aligned v_load
#define v_load_int32_local v_load
#define v_store_int32 v_store
#define v_store_int32_private v_store
#define v_store_int32_aligned v_store
#define v_store_int32_local v_store
#define v_load_uint8(from) VECTOR(convert_int)(v_load(from))
#define v_load_int8 v_load_uint8
#define v_load_uint16 v_load_uint8
#define v_load_int16 v_load_uint8
#define v_store_uint8(to, v) v_store(to, VECTOR(convert_uchar)(v))
#define v_store_uint16(to, v) v_store(to, VECTOR(convert_ushort)(v))
#define v_store_int8(to, v) v_store_uint8((__global uchar *)(to), v)
#define v_store_int16(to, v) v_store_uint16((__global ushort *)(to), v)
#define v_load_float16(from) VECTOR(vload_half)(0, (__global const half *)(from))
#define v_store_float16(to, v) VECTOR(vstore_half)(v, 0, (__global half *)(to))

#define v_load_uint8_aligned(from) convert_int4(*(__global const uchar4 *)(from))
#define v_load_int8_aligned(from) convert_int4(*(__global const char4 *)(from))
#define v_store_uint8_aligned(to, v) (*(__global uchar4 *)(to) = convert_uchar4(v))
#define v_store_int8_aligned v_store_uint8_aligned
#define v_load_float16_aligned(from) vloada_half4(0, (__global const half *)(from))
#define v_store_float16_aligned(to, v) vstorea_half4(v, 0, (__global half *)(to))

// A word holds four int8. Whole vectors of them are packed weights, and so are aligned.
#define load_word(from) as_int(vload4(0, from))
#define load_word_aligned(from) (*(__global const int *)(from))
#define v_load_words(from) (*(__global const vint *)(from))

// Adds to each lane of `sum` the four products of that lane's bytes.
VECTOR_FUNCTION vint v_dot(vint data, vint weights, vint sum) {
#if defined(__opencl_c_integer_dot_product_input_4x8bit_packed) && !defined(CPU_KERNELS)
#define DOT(lane) dot_4x8packed_ss_int(as_uint(data.lane), as_uint(weights.lane))
    const vint products = (vint)(DOT(x), DOT(y), DOT(z), DOT(w));
#else
#define BYTE(words, i) (AS_INTS(AS_UNSIGNED(words) << (24 - 8 * (i))) >> 24)
#define DOT(i) (BYTE(data, i) * BYTE(weights, i))
    const vint products = DOT(0) + DOT(1) + DOT(2) + DOT(3);
#endif
    return AS_INTS(AS_UNSIGNED(sum) + AS_UNSIGNED(products));
}

// Under --fp16, a GPU stages and multiplies float16 if it can. The sums of whole steps are float32.
#if defined(cl_khr_fp16) && !defined(CPU_KERNELS)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half half_t;
typedef half4 vhalf;
#define v_store_half(to, v) (*(__local vhalf *)(to) = convert_half4(v))
#else
typedef float half_t;
typedef vfloat vhalf;
#define v_store_half v_store_local
#endif
#define v_load_half(from) (*(__local const vhalf *)(from))
#define v_half_splat(x) ((vhalf)(x))
#define v_from_half(v) VECTOR(convert_float)(v)

VECTOR_FUNCTION vfloat v_round_float16(vfloat v) {
    ushort codes[LANES];
    VECTOR(vstore_half)(v, 0, (half *)codes);
    return VECTOR(vload_half)(0, (const half *)codes);
}

VECTOR_FUNCTION vmask v_first(int64_t count) {
    return (vmask)(LANE_NUMBERS) < (vmask)(lanes_among(count));
}

VECTOR_FUNCTION vfloat v_at_least(vfloat x, vfloat bound) {
    return x < bound ? bound : x;
}

VECTOR_FUNCTION vfloat v_at_most(vfloat x, vfloat bound) {
    return bound < x ? bound : x;
}

VECTOR_FUNCTION vfloat v_load_where(__global const float *from, vmask mask) {
    ALIGNED float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = v_mask_lane(mask, lane) ? from[lane] : 0.0f;
    return v_load(lanes);
}

VECTOR_FUNCTION vfloat v_load_first(__global const float *from, int64_t count) {
#if LANES == 16
    if (count == 8)
        return (vfloat)(vload8(0, from), (float8)(0.0f));
#endif
    return count == LANES ? v_load(from) : v_load_where(from, v_first(count));
}

VECTOR_FUNCTION void v_store_first(__global float *to, vfloat v, int64_t count) {
    if (count == LANES)
        v_store(to, v);
#if LANES == 16
    else if (count == 8)
        vstore8(v.lo, 0, to);
#endif
    else
        for (int lane = 0; lane < LANES; lane++)
            if (lane < lanes_among(count))
                to[lane] = v_lane(v, lane);
}

// `sums` and `values` hold the bits of doubles. Only a CPU device, with 16 lanes, uses these.
#define ADD_DOUBLES(sums, factor, values)                                                          \
    ((sums) = as_int16((factor)*as_double8(values) + as_double8(sums)))
#define STORE_DOUBLES(first, sums) vstore8(as_double8(sums), 0, &(first))
