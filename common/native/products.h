// The inner loops. Their tiles are as large as the processor's vector registers allow.
#pragma once

#include "vectors.h"

constexpr bool kManyRegisters = kLanes == 16;
constexpr long kFilters = kManyRegisters ? 8 : 4, kVectors = 3, kPixels = kVectors * kLanes;  // of weigh
constexpr long kTaps = kManyRegisters ? 6 : 3, kRows = 4;                                     // of correlate
constexpr long kBand = kManyRegisters ? 8 : 4, kPanel = 2 * kLanes;                           // of multiply

typedef float Quad __attribute__((vector_size(16)));

// out[f][p] = sum over k of weights[k][f] * in[offsets[k] + p], for kFilters filters and kPixels pixels.
inline void weigh(const float *weights, const float *in, const int *offsets, long depth, float *out, long out_step) {
  Vector sums[kFilters][kVectors] = {};
  for (long k = 0; k < depth; k++, weights += kFilters) {
    const float *pixels = in + offsets[k];
#pragma GCC unroll 8
    for (long f = 0; f < kFilters; f++)
#pragma GCC unroll 8
      for (long v = 0; v < kVectors; v++) sums[f][v] += weights[f] * at(pixels + v * kLanes);
  }
#pragma GCC unroll 8
  for (long f = 0; f < kFilters; f++)
#pragma GCC unroll 8
    for (long v = 0; v < kVectors; v++) at(out + f * out_step + v * kLanes) = sums[f][v];
}

// Four numbers with the same sum as all lanes.
inline Quad fold(Vector lanes) {
  Quad sum = {lanes[0], lanes[1], lanes[2], lanes[3]};
#pragma GCC unroll 4
  for (long i = 4; i < kLanes; i += 4) sum += Quad{lanes[i], lanes[i + 1], lanes[i + 2], lanes[i + 3]};
  return sum;
}

inline Quad add_pairs(Quad a, Quad b) { return Quad{a[0], a[2], b[0], b[2]} + Quad{a[1], a[3], b[1], b[3]}; }

// out[t][r] += sum over p of in[offsets[t] + p] * rows[r][p], for kTaps taps and kRows rows.
inline void correlate(const float *in, const int *offsets, const float *rows, long row_step, long length, Quad *out) {
  Vector sums[kTaps][kRows] = {};
  for (long p = 0; p < length; p += kLanes)
#pragma GCC unroll 8
    for (long t = 0; t < kTaps; t++)
#pragma GCC unroll 8
      for (long r = 0; r < kRows; r++) sums[t][r] += at(in + offsets[t] + p) * at(rows + r * row_step + p);
#pragma GCC unroll 8
  for (long t = 0; t < kTaps; t++)
    out[t] += add_pairs(add_pairs(fold(sums[t][0]), fold(sums[t][1])), add_pairs(fold(sums[t][2]), fold(sums[t][3])));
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
