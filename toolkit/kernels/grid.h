// A grid lays out a batch of maps as one line of cells per channel, in which each tap of a filter is a constant offset.
//
// Rows follow each other `pitch` apart, and images `rows` rows apart, with zeros between them as the padding.
// At a stride of s, the input is first dealt out into s * s such lines, the phases.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "memory.h"
#include "vectors.h"

inline long divide_up(long a, long b) { return (a + b - 1) / b; }
inline long round_up(long a, long b) { return divide_up(a, b) * b; }

// This is a view of an NCHW tensor. Cell (i, j) of its line is pixel (i * stride - top, j * stride - left).
struct Maps {
  float *data;  // [batch][channels][height][width]
  long batch, channels, height, width, stride = 1, top = 0, left = 0;

  Maps(void *data, const int64_t *shape)
      : data(static_cast<float *>(data)), batch(shape[0]), channels(shape[1]), height(shape[2]), width(shape[3]) {}
  float *channel(long c) const { return data + c * height * width; }
};

// A run is `length` cells with no padding among them. Cell `cell + i` is maps.channel(c)[pixel + i * stride].
struct Run { long cell, pixel, length; };

// A line is [batch][rows][pitch], which makes `cells` in all.
struct Grid {
  long rows, pitch, cells;

  // This appends the runs among `count` cells of a line, from `first` on. It renumbers `first` as `cell`.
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

// This calls visit(cell, pixel, how many) for at most kLanes cells of `runs` at a time.
template <typename Visit>
inline void for_each_piece(const std::vector<Run> &runs, long stride, Visit visit) {
  for (auto [cell, pixel, length] : runs) {
    for (; length >= kLanes; length -= kLanes, cell += kLanes, pixel += kLanes * stride) visit(cell, pixel, kLanes);
    if (length) visit(cell, pixel, length);
  }
}

// A tap has an index in its filter. It reads one phase, so many cells down and right of the output's cell.
struct Tap { long index, phase, down, right; };

// A window says where a stretch of cells, and all that their taps read, lies in a thread's buffer.
// The buffer is [channels][channel_step]. A channel is [phases][phase_step_], and a phase's rows lie row_step_ apart.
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
    row_step_ = std::min(grid.pitch, width_);  // A stretch needs only a part of each row of a wide image.
    phase_step_ = round_up((rows_ - 1) * row_step_ + width_, kCacheLineFloats);
    channel_step = long(phases.size()) * phase_step_ | kOddLines;
  }

  // The result is [channels][taps]. It says where in the buffer each tap reads for the stretch's first cell.
  std::vector<int> offsets(long channels) const {
    std::vector<int> found;
    for (long c = 0; c < channels; c++)
      for (const Tap &t : taps_)
        found.push_back(c * channel_step + t.phase * phase_step_ + (t.down - top_) * row_step_ + t.right - left_);
    return found;
  }

  // The runs lead from the maps into the buffer. They fill its first `covered` cells without a gap.
  struct Stretch { std::vector<Run> runs; long covered = 0; };

  // This finds the pixels of the stretch that starts at cell `first`.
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

  // This fills `line`, which is [channel_step], with pixels and padding. A channel past the last is all zeros.
  void read(const Stretch &stretch, long channel, float *line) const {
    constexpr long kChannelsAhead = 2;  // The very next channel would be wanted before it had arrived.
    const Maps &maps = phases_[0];
    bool exists = channel < maps.channels;
    for (long i = exists ? stretch.covered / kLanes * kLanes : 0; i < channel_step; i += kLanes)
      at(line + i) = Vector{};
    if (!exists) return;
    const float *pixels = maps.channel(channel), *ahead = maps.channel(channel + kChannelsAhead);
    for_each_piece(stretch.runs, maps.stride, [=, stride = maps.stride](long cell, long pixel, long count) {
      __builtin_prefetch(ahead + pixel);  // The processor cannot foresee the jump to another channel.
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
