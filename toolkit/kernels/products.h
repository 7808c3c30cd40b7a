// These are the inner loops. Each keeps as many sums as the processor's vector registers allow.
// None is inlined, or its caller's vectors would push some of those sums out into memory.
#pragma once

#include "memory.h"
#include "precision.h"

constexpr bool kManyRegisters = kLanes == 16;  // AVX-512 has 32 vector registers. AVX and SSE have 16.

// `weigh` keeps kFilters by kVectors sums: 24 of 32 registers, or 12 of 16. The pixels come from the second-level
// cache, so more filters to fewer vectors keep the multipliers fed.
constexpr long kFilters = kManyRegisters ? 8 : 6, kVectors = kManyRegisters ? 3 : 2, kPixels = kVectors * kLanes;

// `correlate` and `multiply` keep a band of rows by a panel of two vectors: 16 of 32 registers, or 12 of 16.
constexpr long kBand = kManyRegisters ? 8 : 6, kPanel = 2 * kLanes;

// The weights are [depth][kFilters], the offsets [depth], and `out` is [kFilters][out_step]. This equals:
//
//   for (f < kFilters) for (p < kPixels)
//     out[f][p] = sum over k < depth of weights[k][f] * in[offsets[k] + p]
template <typename Precision>
[[gnu::noinline]] void weigh(const float *weights, const float *in, const int *offsets, long depth, float *out,
                             long out_step) {
  Vector sums[kFilters][kVectors] = {};
  for (long k = 0; k < depth; k++, weights += kFilters) {
    const float *pixels = in + offsets[k];
#pragma GCC unroll 8
    for (long f = 0; f < kFilters; f++)
#pragma GCC unroll 8
      for (long v = 0; v < kVectors; v++)
        sums[f][v] = Precision::add_products(sums[f][v], weights[f], at(pixels + v * kLanes));
  }
#pragma GCC unroll 8
  for (long f = 0; f < kFilters; f++)
#pragma GCC unroll 8
    for (long v = 0; v < kVectors; v++) at(out + f * out_step + v * kLanes) = sums[f][v];
}

// The offsets are [kBand], the panel is [length][kPanel], and `out` is [kBand][kPanel]. This equals:
//
//   for (t < kBand) for (f < kPanel)
//     out[t][f] = (add ? out[t][f] : 0) + sum over p < length of in[offsets[t] + p] * panel[p][f]
template <typename Precision>
[[gnu::noinline]] void correlate(const float *in, const int *offsets, const float *panel, long length, float *out,
                                 bool add) {
  Vector sums[2 * kBand] = {};
  for (long p = 0; p < length; p++, panel += kPanel)
#pragma GCC unroll 16
    for (long i = 0; i < 2 * kBand; i++)
      sums[i] = Precision::add_products(sums[i], in[offsets[i / 2] + p], at(panel + i % 2 * kLanes));
#pragma GCC unroll 16
  for (long i = 0; i < 2 * kBand; i++) at(out + i * kLanes) = add ? at(out + i * kLanes) + sums[i] : sums[i];
}

// `right` is [depth][right_step], and `out` is [kBand][kPanel]. This equals:
//
//   for (r < kBand) for (f < kPanel)
//     out[r][f] = (add ? out[r][f] : 0) + sum over k < depth of left[r * row_step + k * depth_step] * right[k][f]
//
// It also fetches `ahead`, which a later call will have as its `right`.
[[gnu::noinline]] inline void multiply(const float *left, long row_step, long depth_step, const float *right,
                                       long right_step, long depth, float *out, bool add, const float *ahead) {
  Vector sums[kBand][2] = {};
  for (long k = 0; k < depth; k++, left += depth_step) {
    __builtin_prefetch(ahead + k * right_step, kToRead, kIntoSecondLevel);
    Vector low = at(right + k * right_step), high = at(right + k * right_step + kLanes);
#pragma GCC unroll 8
    for (long r = 0; r < kBand; r++) sums[r][0] += left[r * row_step] * low, sums[r][1] += left[r * row_step] * high;
  }
#pragma GCC unroll 16
  for (long i = 0; i < 2 * kBand; i++)
    at(out + i * kLanes) = add ? at(out + i * kLanes) + sums[i / 2][i % 2] : sums[i / 2][i % 2];
}

// A weights' gradient is cut into shares until it has this many tasks. The number is not that of the threads, because
// it sets the order of the sum. Each share costs a copy of the result.
constexpr long kGradientTasks = 8;

// The parts are [shares][size]. A lone share has been written straight to the result.
inline void add_up(const float *parts, long shares, long size, float *result) {
  if (shares == 1) return;
  std::copy_n(parts, size, result);
  for (long share = 1; share < shares; share++)
    for (long i = 0; i < size; i++) result[i] += parts[share * size + i];
}
