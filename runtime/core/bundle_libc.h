// What the kernels and the core of the runtime use of the C library. A freestanding compiler need
// not have these headers, so they are spelled out. Only the functions that a model calls are
// linked.
#ifndef BUNDLE_LIBC_H
#define BUNDLE_LIBC_H

#if __STDC_HOSTED__

#include <math.h>
#include <string.h>

#else

#include <stddef.h>

void *memcpy(void *restrict to, const void *restrict from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);

float fabsf(float), sqrtf(float), floorf(float), ceilf(float), rintf(float), erff(float);
float expf(float), expm1f(float), logf(float), log1pf(float);
float sinf(float), cosf(float), tanf(float), asinf(float), acosf(float), atanf(float);
float sinhf(float), coshf(float), tanhf(float), asinhf(float), acoshf(float), atanhf(float);
float powf(float, float), fmodf(float, float);

double fabs(double), sqrt(double), floor(double), ceil(double), rint(double), erf(double);
double exp(double), expm1(double), log(double), log1p(double);
double sin(double), cos(double), tan(double), asin(double), acos(double), atan(double);
double sinh(double), cosh(double), tanh(double), asinh(double), acosh(double), atanh(double);
double pow(double, double), fmod(double, double), fmin(double, double), fmax(double, double);

#ifdef __GNUC__
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
// -ffreestanding would make calls of these, which are often one instruction.
#define memcpy __builtin_memcpy
#define fabsf __builtin_fabsf
#define sqrtf __builtin_sqrtf
#define floorf __builtin_floorf
#define ceilf __builtin_ceilf
#define rintf __builtin_rintf
#else
#define INFINITY (1.0f / 0.0f)
#define NAN (0.0f / 0.0f)
#endif

#endif

#endif
