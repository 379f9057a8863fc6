// Stands in for the C headers that kernels often include, and that NVRTC does not have. The maths
// functions, printf and assert are built in.
#pragma once

namespace std {
using ::size_t, ::abs, ::fabs, ::fmin, ::fmax, ::fmod, ::fma, ::floor, ::ceil, ::round, ::trunc;
using ::sqrt, ::cbrt, ::hypot, ::pow, ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2, ::sinh, ::cosh, ::tanh, ::erf, ::erfc;
using ::isnan, ::isinf, ::isfinite, ::copysign;
}

#define CHAR_BIT 8
#define LONG_MAX 9223372036854775807L
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX 18446744073709551615UL
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 18446744073709551615ULL
#define FLT_MAX 3.40282346638528859812e38f
#define DBL_MAX 1.79769313486231570815e308
#define FLT_MIN 0x1p-126f
#define DBL_MIN 0x1p-1022
#define FLT_EPSILON 0x1p-23f
#define DBL_EPSILON 0x1p-52
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define M_PI 3.14159265358979323846
#define M_E 2.71828182845904523536
#define M_SQRT2 1.41421356237309504880
#define M_LN2 0.69314718055994530942
