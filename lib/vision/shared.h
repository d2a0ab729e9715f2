// SPDX-License-Identifier: LGPL-2.1-or-later
// For code that the GPU's kernels and the host both run. Without fused() they give the same bits.
//
// Such code includes nothing else, so that clang compiles it for the GPU with no Toolkit. After a
// change, run tools/make-ptx.
#pragma once

#ifdef __CUDA__
#define CUDAIPC_SHARED __attribute__((device, always_inline)) inline
#define CUDAIPC_UNROLL _Pragma("unroll")
#define CUDAIPC_KEEP_LOOP _Pragma("unroll 1")
#else
#define CUDAIPC_SHARED [[gnu::always_inline]] inline
#define CUDAIPC_UNROLL
#define CUDAIPC_KEEP_LOOP
#endif

namespace cudaipc::vision {

template <class Number>
CUDAIPC_SHARED Number lesser(Number one, Number other) {
  return one < other ? one : other;
}

template <class Number>
CUDAIPC_SHARED Number greater(Number one, Number other) {
  return one > other ? one : other;
}

template <class Number>
CUDAIPC_SHARED Number clamp(Number value, Number least, Number most) {
  return lesser(greater(value, least), most);
}

#ifdef __CUDA__
// One instruction each, where the comparisons take two.
CUDAIPC_SHARED float lesser(float one, float other) {
  return __builtin_fminf(one, other);
}

CUDAIPC_SHARED float greater(float one, float other) {
  return __builtin_fmaxf(one, other);
}

CUDAIPC_SHARED float clamp(float value, float least, float most) {
  return lesser(greater(value, least), most);
}
#endif

CUDAIPC_SHARED float saturated(float value) {
#ifdef __CUDA__
  return __nvvm_saturate_f(value);
#else
  return clamp(value, 0.0F, 1.0F);
#endif
}

// A GPU rounds once, and the host twice.
CUDAIPC_SHARED float fused(float factor, float other, float more) {
#ifdef __CUDA__
  return __builtin_fmaf(factor, other, more);
#else
  return factor * other + more;
#endif
}

// From memory that nobody writes to meanwhile.
template <class Sample>
CUDAIPC_SHARED unsigned load(const unsigned char* at) {
#ifdef __CUDA__
  unsigned value;
  if constexpr (sizeof(Sample) == 1)
    asm("ld.global.nc.u8 %0, [%1];" : "=r"(value) : "l"(at));
  else
    asm("ld.global.nc.u16 %0, [%1];" : "=r"(value) : "l"(at));
  return value;
#else
  return *reinterpret_cast<const Sample*>(at);
#endif
}

}  // namespace cudaipc::vision
