// ResNet's max pool: 3x3, at stride 2, with a padding of 1.
#pragma once

#include <cmath>

#include "grid.h"
#include "threads.h"

typedef int Indices __attribute__((vector_size(4 * kLanes)));

// Calls take(channel, cell, how many, their maxima, the pixels of these) along the rows of `pooled`. Of equal pixels,
// the first wins.
template <typename Start, typename Take>
void for_each_maximum(const Maps &input, const Maps &pooled, Start start, Take take) {
  long pitch = 2 * round_up(pooled.width, kLanes) + 2, size = (input.height + 2) * pitch;
  Indices across;
  for (long i = 0; i < kLanes; i++) across[i] = 2 * i;
  Threads::shared().run(input.batch * input.channels, [&](long channel) {
    float *padded = scratch<1>(size);
    std::fill_n(padded, size, -INFINITY);
    for (long y = 0; y < input.height; y++)
      std::copy_n(input.channel(channel) + y * input.width, input.width, padded + (y + 1) * pitch + 1);
    start(channel);
    for (long y = 0; y < pooled.height; y++)
      for (long x = 0; x < pooled.width; x += kLanes) {
        Vector largest = -INFINITY - Vector{};
        Indices centres = across + int(2 * y * input.width + 2 * x), best = centres;
#pragma GCC unroll 9
        for (long place = 0; place < 9; place++) {
          Vector values = load_spaced(padded + (2 * y + place / 3) * pitch + 2 * x + place % 3, 2, kLanes);
          Indices wins = (values > largest) | (values != values);
          best = wins ? centres + int((place / 3 - 1) * input.width + place % 3 - 1) : best;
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

inline void max_pool_gradient(const Maps &input, const Maps &gradient, const Maps &result) {
  auto clear = [&](long c) { std::fill_n(result.channel(c), input.height * input.width, 0.f); };
  for_each_maximum(input, gradient, clear, [&](long c, long cell, long count, Vector, Indices pixels) {
    for (long i = 0; i < count; i++) result.channel(c)[pixels[i]] += gradient.channel(c)[cell + i];
  });
}
