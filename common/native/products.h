// The inner loops. Their tiles are as large as the processor's vector registers allow.
#pragma once

#include "precision.h"

constexpr bool kManyRegisters = kLanes == 16;
constexpr long kFilters = kManyRegisters ? 8 : 4, kVectors = 3, kPixels = kVectors * kLanes;  // of weigh
constexpr long kBand = kManyRegisters ? 8 : 4, kPanel = 2 * kLanes;                           // of the other two

// out[f][p] = sum over k of weights[k][f] * in[offsets[k] + p], for kFilters filters and kPixels pixels.
template <typename Precision>
inline void weigh(const float *weights, const float *in, const int *offsets, long depth, float *out, long out_step) {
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

// out[t][f] (+)= sum over p of in[offsets[t] + p] * panel[p][f], for kBand taps and kPanel filters.
template <typename Precision>
inline void correlate(const float *in, const int *offsets, const float *panel, long length, float *out, bool add) {
  Vector sums[2 * kBand] = {};
  for (long p = 0; p < length; p++, panel += kPanel)
#pragma GCC unroll 16
    for (long i = 0; i < 2 * kBand; i++)
      sums[i] = Precision::add_products(sums[i], in[offsets[i / 2] + p], at(panel + i % 2 * kLanes));
#pragma GCC unroll 16
  for (long i = 0; i < 2 * kBand; i++) at(out + i * kLanes) = add ? at(out + i * kLanes) + sums[i] : sums[i];
}

// out[r][f] (+)= sum over k of left[r * row_step + k * depth_step] * right[k * right_step + f], for kBand rows and
// kPanel columns. It also fetches what `right` will be `ahead`.
inline void multiply(const float *left, long row_step, long depth_step, const float *right, long right_step, long depth,
                     float *out, bool add, const float *ahead) {
  Vector sums[kBand][2] = {};
  for (long k = 0; k < depth; k++, left += depth_step) {
    __builtin_prefetch(ahead + k * right_step, 0, 2);
    Vector low = at(right + k * right_step), high = at(right + k * right_step + kLanes);
#pragma GCC unroll 8
    for (long r = 0; r < kBand; r++) sums[r][0] += left[r * row_step] * low, sums[r][1] += left[r * row_step] * high;
  }
#pragma GCC unroll 16
  for (long i = 0; i < 2 * kBand; i++)
    at(out + i * kLanes) = add ? at(out + i * kLanes) + sums[i / 2][i % 2] : sums[i / 2][i % 2];
}

// The shares of a sum lie `size` apart. A lone one is the result itself.
inline void add_up(const float *parts, long shares, long size, float *result) {
  if (shares == 1) return;
  std::copy_n(parts, size, result);
  for (long share = 1; share < shares; share++)
    for (long i = 0; i < size; i++) result[i] += parts[share * size + i];
}
