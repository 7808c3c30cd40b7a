// ResNet's max pool: 3x3, at stride 2, with a padding of 1.
#pragma once

#include <cmath>

#include "grid.h"
#include "threads.h"

// Calls take(channel, cell, pixel) for each cell of `pooled`, with the first of the largest pixels in its window.
template <typename Start, typename Take>
void for_each_maximum(const Maps &input, const Maps &pooled, Start start, Take take) {
  Threads::shared().run(input.batch * input.channels, [&](long channel) {
    const float *pixels = input.channel(channel);
    start(channel);
    for (long y = 0; y < pooled.height; y++) {
      long rows[] = {std::max(2 * y - 1, 0L), 2 * y, std::min(2 * y + 1, input.height - 1)};
      for (long x = 0; x < pooled.width; x++) {
        long columns[] = {std::max(2 * x - 1, 0L), 2 * x, std::min(2 * x + 1, input.width - 1)};
        long best = rows[0] * input.width + columns[0];
        float largest = pixels[best];
        for (long row : rows)
          for (long column : columns) {
            long pixel = row * input.width + column;
            best += (pixel - best) & -long((pixels[pixel] > largest) | std::isnan(pixels[pixel]));  // a branch could not be predicted
            largest = pixels[best];
          }
        take(channel, y * pooled.width + x, best);
      }
    }
  });
}

inline void max_pool(const Maps &input, const Maps &output) {
  auto take = [&](long c, long cell, long pixel) { output.channel(c)[cell] = input.channel(c)[pixel]; };
  for_each_maximum(input, output, [](long) {}, take);
}

inline void max_pool_gradient(const Maps &input, const Maps &gradient, const Maps &result) {
  auto clear = [&](long c) { std::fill_n(result.channel(c), input.height * input.width, 0.f); };
  auto take = [&](long c, long cell, long pixel) { result.channel(c)[pixel] += gradient.channel(c)[cell]; };
  for_each_maximum(input, gradient, clear, take);
}
