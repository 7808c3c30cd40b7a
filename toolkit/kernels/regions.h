// A two-stage detector thins its boxes by non-maximum suppression, and pools a pyramid's features inside the rest.
#pragma once

#include <array>
#include <cmath>

#include "grid.h"
#include "threads.h"

// The boxes are [count][left, top, right, bottom], best first. Until `most` are kept, this equals:
//
//   kept[i] = boxes[i] has an area, and no j < i has kept[j] and iou(boxes[i], boxes[j]) > threshold
inline void suppress(const float *boxes, long count, float threshold, long most, float *kept) {
  std::vector<float> lefts, tops, rights, bottoms;
  for (long i = 0; i < count; i++) {
    float left = boxes[4 * i], top = boxes[4 * i + 1], right = boxes[4 * i + 2], bottom = boxes[4 * i + 3];
    float area = (right - left) * (bottom - top);
    long found = lefts.size();
    int beaten = found >= most || !(area > 0);
    for (long j = 0, end = beaten ? 0 : found; j < end; j++) {  // With no early exit, this runs on vectors.
      float width = std::min(right, rights[j]) - std::max(left, lefts[j]);
      float height = std::min(bottom, bottoms[j]) - std::max(top, tops[j]);
      float shared = width * height, other = (rights[j] - lefts[j]) * (bottoms[j] - tops[j]);
      beaten |= (width > 0) & (shared > threshold * (area + other - shared));
    }
    kept[i] = !beaten;
    if (!beaten) lefts.push_back(left), tops.push_back(top), rights.push_back(right), bottoms.push_back(bottom);
  }
}

// RoIAlign is separable. Along one axis, each bin is a weighted sum of a few neighbouring cells.
struct Bins {
  struct Bin { long cell, count, first_weight; };
  std::vector<Bin> bins;
  std::vector<float> weights;

  // A bin averages ceil(its length) linear samples. One that lies over a cell outside the map counts as 0.
  Bins(float start, float end, long side, long cells) : bins(side) {
    constexpr float kLongest = 1e6;  // Only a run that has diverged has longer bins, or ones that are NaN.
    float length = (end - start) / side;
    long samples = length > 0 && length < kLongest ? long(std::ceil(length)) : 0;
    for (long b = 0; b < side; b++) {
      Bin &bin = bins[b] = {0, 0, long(weights.size())};
      for (long k = 0; k < samples; k++) {
        float place = start + b * length + (k + 0.5f) * length / samples;
        if (!(place >= -1 && place <= cells)) continue;
        place = std::clamp(place, 0.f, cells - 1.f);
        long low = long(place), high = std::min(low + 1, cells - 1);
        if (!bin.count) bin.cell = low;
        bin.count = high - bin.cell + 1;
        weights.resize(bin.first_weight + bin.count);
        weights[bin.first_weight + low - bin.cell] += (1 - (place - low)) / samples;
        weights[bin.first_weight + high - bin.cell] += (place - low) / samples;
      }
    }
  }
};

// A task takes kLanes channels of one image, and keeps one level at a time with those channels last.
// No two tasks share a cell, so the gradient is summed in a fixed order.
class Regions {
 public:
  static constexpr long kLevels = 4;
  using Pyramid = std::array<Maps, kLevels>;

  // The regions are [batch][count][level, left, top, right, bottom], in cells of that level.
  Regions(Pyramid pyramid, const float *regions, long count, long side) : pyramid_(pyramid), count_(count), side_(side) {
    for (const float *r = regions; r < regions + 5 * pyramid[0].batch * count; r += 5) {
      long level = r[0] >= 0 && r[0] < kLevels ? long(r[0]) : 0;
      regions_.push_back({level, {r[2], r[4], side, pyramid[level].height}, {r[1], r[3], side, pyramid[level].width}});
    }
  }

  // The result is [batch][count][channels][side][side].
  void pool(float *pooled) const {
    for_each_part([&](const Part &part) {
      for (long cell = 0; cell < part.cells; cell++)
        at(part.buffer + cell * kLanes) = load_spaced(part.maps + cell, part.cells, part.lanes);
      for_each_bin(part, [&](long index, auto for_each_cell) {
        Vector sum = {};
        for_each_cell([&](const float *cell, float weight) { sum += weight * at(cell); });
        store_spaced(pooled + index, side_ * side_, sum, part.lanes);
      });
    });
  }

  // This fills the pyramid with the gradient that comes from that of `pool`'s result.
  void spread(const float *gradient) const {
    for_each_part([&](const Part &part) {
      std::fill_n(part.buffer, part.cells * kLanes, 0.f);
      for_each_bin(part, [&](long index, auto for_each_cell) {
        Vector share = load_spaced(gradient + index, side_ * side_, part.lanes);
        for_each_cell([&](float *cell, float weight) { at(cell) += weight * share; });
      });
      for (long cell = 0; cell < part.cells; cell++)
        store_spaced(part.maps + cell, part.cells, at(part.buffer + cell * kLanes), part.lanes);
    });
  }

 private:
  struct Region { long level; Bins rows, columns; };
  struct Part {
    long image, level, channel, lanes, cells;
    float *maps, *buffer;  // [lanes][cells] and [cells][kLanes]
  };

  template <typename Visit>
  void for_each_part(Visit visit) const {
    long channels = pyramid_[0].channels, blocks = divide_up(channels, kLanes);
    Threads::shared().run(pyramid_[0].batch * blocks, [&](long task) {
      long image = task / blocks, channel = task % blocks * kLanes;
      for (long level = 0; level < kLevels; level++) {
        long cells = pyramid_[level].height * pyramid_[level].width;
        visit(Part{image, level, channel, std::min(kLanes, channels - channel), cells,
                   pyramid_[level].channel(image * channels + channel), scratch<kForInputs>(cells * kLanes)});
      }
    });
  }

  // This calls visit(the bin's index in the result, a function that goes through its cells and their weights).
  template <typename Visit>
  void for_each_bin(const Part &part, Visit visit) const {
    long width = pyramid_[part.level].width;
    for (long r = part.image * count_; r < (part.image + 1) * count_; r++) {
      const Region &region = regions_[r];
      if (region.level != part.level) continue;
      long index = (r * pyramid_[0].channels + part.channel) * side_ * side_;
      for (const Bins::Bin &row : region.rows.bins)
        for (const Bins::Bin &column : region.columns.bins)
          visit(index++, [&](auto use) {
            for (long y = 0; y < row.count; y++)
              for (long x = 0; x < column.count; x++)
                use(part.buffer + ((row.cell + y) * width + column.cell + x) * kLanes,
                    region.rows.weights[row.first_weight + y] * region.columns.weights[column.first_weight + x]);
          });
    }
  }

  Pyramid pyramid_;
  long count_, side_;
  std::vector<Region> regions_;
};
