// ResNet's max pool is 3x3, at stride 2, with a padding of 1. It equals:
//
//   pooled[y][x] = max over i < 3 and j < 3 of input[2 * y + i - 1][2 * x + j - 1]
#pragma once

#include <cmath>

#include "grid.h"
#include "threads.h"

constexpr long kPoolSide = 3, kPoolStride = 2, kPoolPad = 1;

// This calls start(channel), and then take(channel, cell, how many, their maxima, the pixels of these) along the rows
// of `pooled`. The channels count through the whole batch. Of equal pixels the first wins, and NaN beats any number.
template <typename Start, typename Take>
void for_each_maximum(const Maps &input, const Maps &pooled, Start start, Take take) {
  long pitch = kPoolStride * round_up(pooled.width, kLanes) + 2 * kPoolPad;
  long size = (input.height + 2 * kPoolPad) * pitch;
  Indices across;
  for (long i = 0; i < kLanes; i++) across[i] = kPoolStride * i;
  Threads::shared().run(input.batch * input.channels, [&](long channel) {
    float *padded = scratch<kForInputs>(size);  // [padded height][pitch]
    std::fill_n(padded, size, -INFINITY);
    for (long y = 0; y < input.height; y++)
      std::copy_n(input.channel(channel) + y * input.width, input.width, padded + (y + kPoolPad) * pitch + kPoolPad);
    start(channel);
    for (long y = 0; y < pooled.height; y++)
      for (long x = 0; x < pooled.width; x += kLanes) {
        Vector largest = -INFINITY - Vector{};
        Indices centres = across + int(kPoolStride * y * input.width + kPoolStride * x), best = centres;
#pragma GCC unroll 9
        for (long place = 0; place < kPoolSide * kPoolSide; place++) {
          Vector values = load_spaced(
              padded + (kPoolStride * y + place / kPoolSide) * pitch + kPoolStride * x + place % kPoolSide,
              kPoolStride, kLanes);
          Indices wins = (values > largest) | (values != values);
          best = wins ? centres + int((place / kPoolSide - kPoolPad) * input.width + place % kPoolSide - kPoolPad)
                      : best;
          largest = wins ? values : largest;
        }
        take(channel, y * pooled.width + x, std::min(kLanes, pooled.width - x), largest, best);
      }
  });
}

inline void max_pool(const Maps &input, const Maps &output) {
  for_each_maximum(input, output, [](long) {}, [&](long c, long cell, long count, Vector largest, Indices) {
    store_first(output.channel(c) + cell, largest, count);
  });
}

// The maxima are found again, so the forward pass need not keep their places.
inline void max_pool_gradient(const Maps &input, const Maps &gradient, const Maps &result) {
  auto clear = [&](long c) { std::fill_n(result.channel(c), input.height * input.width, 0.f); };
  for_each_maximum(input, gradient, clear, [&](long c, long cell, long count, Vector, Indices pixels) {
    for (long i = 0; i < count; i++) result.channel(c)[pixels[i]] += gradient.channel(c)[cell + i];
  });
}
