// These windows are squares of bilinear samples round a point in each of many maps. Outside a map is zero.
//
//   samples[map][i][j] = maps[map] at the column xs[map] + i - side / 2 and the row ys[map] + j - side / 2
#pragma once

#include <cmath>

#include "grid.h"
#include "threads.h"

struct Windows {
  static constexpr long kCorners = 4;       // A bilinear sample mixes the 2x2 cells round it.
  static constexpr long kMapsPerTask = 64;  // One window is too little work to be a task.

  long count, height, width, side;  // The maps are [count][height][width], and the samples [count][side][side].
  const float *xs, *ys;             // [count]

  // This calls visit(sample, cell, weight) for what makes up each sample of one map. Samples count by x, then by y.
  template <typename Visit>
  void for_each_term(long map, Visit visit) const {
    float x = xs[map] - side / 2, y = ys[map] - side / 2;
    if (std::isnan(x + y)) visit(map * side * side, map * height * width, x + y);  // A divergence must show.
    if (!(x > -side && x < width && y > -side && y < height)) return;
    long left = std::floor(x), top = std::floor(y);
    for (long corner = 0; corner < kCorners; corner++) {
      long column = left + corner % 2, row = top + corner / 2;
      float weight = (1 - std::abs(x - column)) * (1 - std::abs(y - row));
      for (long j = std::max(-row, 0L); j < std::min(side, height - row); j++)
        for (long i = std::max(-column, 0L); i < std::min(side, width - column); i++)
          visit((map * side + i) * side + j, (map * height + row + j) * width + column + i, weight);
    }
  }

  // This clears `size` floats of `result` for each map, and then visits its terms.
  template <typename Visit>
  void sum_into(float *result, long size, Visit visit) const {
    Threads::shared().run(divide_up(count, kMapsPerTask), [&](long task) {
      for (long map = task * kMapsPerTask; map < std::min(count, task * kMapsPerTask + kMapsPerTask); map++) {
        std::fill_n(result + map * size, size, 0.f);
        for_each_term(map, visit);
      }
    });
  }
};
