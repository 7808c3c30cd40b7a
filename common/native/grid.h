// A batch of maps as one line of pixels per channel, in which each tap of a filter is a constant offset.
//
// Rows follow each other `pitch` apart, and pictures `rows` rows apart, with zeros between them as the padding.
// At a stride of s, the input is first dealt out into s * s such lines, the phases.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "vectors.h"

inline long divide_up(long a, long b) { return (a + b - 1) / b; }
inline long round_up(long a, long b) { return divide_up(a, b) * b; }

// An NCHW tensor. Cell (i, j) of its line is pixel (i * stride - top, j * stride - left).
struct Maps {
  float *data;
  long batch, channels, height, width, stride = 1, top = 0, left = 0;

  Maps(void *data, const int64_t *shape)
      : data(static_cast<float *>(data)), batch(shape[0]), channels(shape[1]), height(shape[2]), width(shape[3]) {}
  float *channel(long c) const { return data + c * height * width; }
};

// Cells that are neighbours in a line and lie in one row of a picture.
struct Run { long cell, pixel, length; };

struct Grid {
  long rows, pitch, cells;

  // Cells `first` to `first + count` of a line, without the padding. They are numbered from `cell`.
  void find_runs(const Maps &maps, long first, long count, long cell, std::vector<Run> &runs) const {
    long end = std::min(first + count, cells);
    long left = divide_up(std::max(maps.left, 0L), maps.stride), right = divide_up(maps.width + maps.left, maps.stride);
    for (long row = std::max(first, 0L) / pitch; row * pitch < end; row++) {
      long y = row % rows * maps.stride - maps.top;
      long from = std::max(left, first - row * pitch), to = std::min({right, pitch, end - row * pitch});
      if (y < 0 || y >= maps.height || from >= to) continue;
      long pixel = (row / rows * maps.channels * maps.height + y) * maps.width + from * maps.stride - maps.left;
      Run run{cell + row * pitch + from - first, pixel, to - from}, *last = runs.empty() ? nullptr : &runs.back();
      if (last && maps.stride == 1 && last->cell + last->length == run.cell && last->pixel + last->length == pixel)
        last->length += run.length;
      else
        runs.push_back(run);
    }
  }
};

// Calls visit(cell, pixel, how many) for at most kLanes cells of `runs` at a time.
template <typename Visit>
inline void for_each_piece(const std::vector<Run> &runs, long stride, Visit visit) {
  for (auto [cell, pixel, length] : runs) {
    for (; length >= kLanes; length -= kLanes, cell += kLanes, pixel += kLanes * stride) visit(cell, pixel, kLanes);
    if (length) visit(cell, pixel, length);
  }
}

// A place in a filter: its index there, the phase that it reads, and how far down and right.
struct Tap { long index, phase, down, right; };

// Where a stretch of cells, and all that their taps read, lies in a thread's buffer.
class Window {
 public:
  Window(const Grid &grid, const std::vector<Maps> &phases, const std::vector<Tap> &taps, long length)
      : grid_(grid), phases_(phases), taps_(taps) {
    long bottom = 0, right = 0;
    for (const Tap &tap : taps) {
      top_ = std::min(top_, tap.down), bottom = std::max(bottom, tap.down);
      left_ = std::min(left_, tap.right), right = std::max(right, tap.right);
    }
    rows_ = bottom - top_ + 1, width_ = length + right - left_;
    row_step_ = std::min(grid.pitch, width_);  // of a wide picture, only a part of each row is needed
    phase_step_ = round_up((rows_ - 1) * row_step_ + width_, 16);
    channel_step = long(phases.size()) * phase_step_ | 16;  // an odd number of cache lines spreads over the cache
  }

  // Of each tap, channel after channel.
  std::vector<int> offsets(long channels) const {
    std::vector<int> found;
    for (long c = 0; c < channels; c++)
      for (const Tap &t : taps_)
        found.push_back(c * channel_step + t.phase * phase_step_ + (t.down - top_) * row_step_ + t.right - left_);
    return found;
  }

  // The pixels of the stretch that starts at cell `first`.
  struct Stretch { std::vector<Run> runs; long covered = 0; };
  Stretch find(long first) const {
    Stretch found;
    first += top_ * grid_.pitch + left_;
    for (long phase = 0; phase < long(phases_.size()); phase++) {
      if (row_step_ == grid_.pitch)
        grid_.find_runs(phases_[phase], first, phase_step_, phase * phase_step_, found.runs);
      else
        for (long row = 0; row < rows_; row++)
          grid_.find_runs(phases_[phase], first + row * grid_.pitch, width_,
                          phase * phase_step_ + row * row_step_, found.runs);
    }
    // The cells from the start that have no padding among them, as in most 1x1 convolutions, need no zeros first.
    for (const Run &run : found.runs) found.covered += run.cell == found.covered ? run.length : 0;
    return found;
  }

  // A channel past the last is all zeros.
  void read(const Stretch &stretch, long channel, float *line) const {
    const Maps &maps = phases_[0];
    bool exists = channel < maps.channels;
    for (long i = exists ? stretch.covered / kLanes * kLanes : 0; i < channel_step; i += kLanes) at(line + i) = Vector{};
    if (!exists) return;
    const float *pixels = maps.channel(channel), *ahead = maps.channel(channel + 2);
    for_each_piece(stretch.runs, maps.stride, [=, stride = maps.stride](long cell, long pixel, long count) {
      __builtin_prefetch(ahead + pixel);  // the processor cannot foresee the jump to another channel
      if (stride > 1) __builtin_prefetch(ahead + pixel + kLanes);
      store_first(line + cell, load_spaced(pixels + pixel, stride, count), count);
    });
  }

  long channel_step;

 private:
  Grid grid_;
  std::vector<Maps> phases_;
  std::vector<Tap> taps_;
  long top_ = 0, left_ = 0, rows_, width_, row_step_, phase_step_;
};
