// A convolution lays its weights out for the inner loops, or transforms them, before it starts.
#pragma once

#include "grid.h"
#include "memory.h"

// In training that is done in scratch memory at every call. Weights that no longer change have `room` of their own,
// whose first float says which layout it holds, and is 0 at first.
class Packing {
 public:
  enum Layout { kDirect = 1, kWinograd };

  Packing() = default;
  Packing(float *room, long floats) : room_(room), floats_(floats), held_(*room) {}

  // This returns `floats` floats that fill(address) has written, in this call or an earlier one.
  // A transposed convolution asks once for each phase.
  template <typename Fill>
  const float *get(Layout layout, long floats, Fill fill) {
    long start = used_;
    used_ += round_up(floats, kCacheLineFloats);
    bool fits = used_ <= floats_;
    float *packed = fits ? room_ + start : scratch<kForAllTasks>(floats);
    if (!fits || held_ != layout) fill(packed);
    if (fits) *room_ = layout;
    return packed;
  }

 private:
  float *room_ = nullptr;
  long floats_ = 0, held_ = 0, used_ = kCacheLineFloats;
};
