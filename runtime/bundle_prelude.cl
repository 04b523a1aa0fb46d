// What the kernels expect of C and of the vector header, in OpenCL C 1.2.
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
typedef float4 vfloat;
typedef int4 vmask;

#define INT64_MIN LONG_MIN
#define SCALAR_FUNCTION static inline
#define VECTOR_FUNCTION static inline
#define LANES 4
#define ALIGNED
#define GLOBAL __global
#define PREFETCH(address)
#define FMA(a, b, c) fma(a, b, c)
#define AS_MASK(v) as_int4(v)
#define AS_FLOATS(m) as_float4(m)

#define v_splat(x) ((float4)(x))
#define v_load(from) vload4(0, from)
#define v_store(to, v) vstore4(v, 0, to)
#define v_load_private v_load
#define v_store_private v_store
#define v_fma(a, b, c) fma(a, b, c)
#define v_sqrt(x) sqrt(x)
#define v_select(mask, a, b) select(b, a, mask)
#define v_lane(v, lane) ((lane) == 0 ? (v).x : (lane) == 1 ? (v).y : (lane) == 2 ? (v).z : (v).w)
#define v_mask_lane(m, lane) (v_lane(m, lane) != 0)

VECTOR_FUNCTION vmask v_first(int64_t count) {
    return (int4)(0, 1, 2, 3) < (int4)((int)clamp(count, 0L, 4L));
}

VECTOR_FUNCTION vfloat v_at_least(vfloat x, vfloat bound) {
    return select(x, bound, x < bound);
}

VECTOR_FUNCTION vfloat v_at_most(vfloat x, vfloat bound) {
    return select(x, bound, bound < x);
}

VECTOR_FUNCTION vfloat v_load_where(__global const float *from, vmask mask) {
    return (float4)(mask.x ? from[0] : 0.0f, mask.y ? from[1] : 0.0f, mask.z ? from[2] : 0.0f,
                    mask.w ? from[3] : 0.0f);
}

VECTOR_FUNCTION vfloat v_load_first(__global const float *from, int64_t count) {
    return count == LANES ? v_load(from) : v_load_where(from, v_first(count));
}

VECTOR_FUNCTION void v_store_first(__global float *to, vfloat v, int64_t count) {
    if (count == LANES)
        v_store(to, v);
    else
        for (int64_t lane = 0; lane < count; lane++)
            to[lane] = v_lane(v, lane);
}
