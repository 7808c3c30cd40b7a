// Convolution and its two gradients, cut into tasks that fit the cache.
#pragma once

#include "grid.h"
#include "products.h"
#include "threads.h"

namespace {

constexpr long kCacheFloats = 64 * 1024;  // a thread's window should stay in its second-level cache
constexpr long kLongest = 16 * kPixels, kShortest = 2 * kPixels;

struct Convolution {
  Maps output;
  std::vector<Maps> phases;  // of the input; only those that a tap reads
  std::vector<Tap> taps;
  Grid grid;

  Convolution(Maps input, Maps output, Maps weights, long stride) : output(output) {
    long tall = weights.height, wide = weights.width, top = (tall - 1) / 2, left = (wide - 1) / 2;
    input.stride = stride;
    for (long y = 0; y < std::min(stride, tall); y++)
      for (long x = 0; x < std::min(stride, wide); x++) {
        input.top = top - y, input.left = left - x;
        phases.push_back(input);
      }
    for (long y = 0; y < tall; y++)
      for (long x = 0; x < wide; x++)
        taps.push_back({y * wide + x, y % stride * std::min(stride, wide) + x % stride, y / stride, x / stride});
    // What is read past the end of a row is the padding at the start of the next.
    auto span = [&](long in, long out, long kernel, long pad) {
      return std::max({out, divide_up(in + pad, stride), out + (kernel - 1) / stride - pad / stride});
    };
    long rows = span(input.height, output.height, tall, top), pitch = span(input.width, output.width, wide, left);
    grid = {rows, pitch, input.batch * rows * pitch};
  }
};

// target[f] = sum over channels c and taps t of weights[f * filter_step + c * channel_step + t] * source[c]
void apply(const Grid &grid, const std::vector<Maps> &source, const std::vector<Tap> &taps, const Maps &target,
           const float *weights, long filter_step, long channel_step, Finish finish = {}) {
  Threads &threads = Threads::shared();
  long channels = source[0].channels, depth = channels * taps.size(), tiles = divide_up(target.channels, kFilters);
  float *packed = scratch<0>(tiles * depth * kFilters);
  long groups = std::min<long>(tiles, tiles * depth > 2048 ? 2 * threads.size() : 1);
  threads.run(groups, [&](long group) {
    for (long tile = tiles * group / groups; tile < tiles * (group + 1) / groups; tile++) {
      long rows[kFilters];
      for (long f = 0; f < kFilters; f++) rows[f] = std::min(tile * kFilters + f, target.channels - 1) * filter_step;
      float *to = packed + tile * depth * kFilters;
      for (long c = 0; c < channels; c++)
        for (const Tap &tap : taps)
          for (long f = 0; f < kFilters; f++) *to++ = weights[rows[f] + c * channel_step + tap.index];
    }
  });

  long most = std::clamp(kCacheFloats / channels / long(source.size()), kShortest, kLongest);
  long length = round_up(divide_up(grid.cells, divide_up(grid.cells, most)), kPixels);
  long stretches = divide_up(grid.cells, length);
  groups = std::min(tiles, divide_up(4 * threads.size(), stretches));
  Window window(grid, source, taps, length);
  std::vector<int> offsets = window.offsets(channels);
  threads.run(stretches * groups, [&](long task) {
    long first = task / groups * length, group = task % groups, count = std::min(length, grid.cells - first);
    float *in = scratch<1>(channels * window.channel_step), *out = scratch<2>(kFilters * length);
    window.fill(in, first, 0, channels);
    std::vector<Run> runs;
    grid.find_runs(target, first, count, 0, runs);
    for (long tile = tiles * group / groups; tile < tiles * (group + 1) / groups; tile++) {
      for (long p = 0; p < count; p += kPixels)
        weigh(packed + tile * depth * kFilters, in + p, offsets.data(), depth, out + p, length);
      for (long f = tile * kFilters; f < std::min((tile + 1) * kFilters, target.channels); f++) {
        float *pixels = target.channel(f), *sums = out + f % kFilters * length, bias = finish.bias_of(f);
        auto store = [=](long cell, long pixel) { pixels[pixel] = finish.clip(sums[cell] + bias); };
        for_each_cell(runs, target.stride, store);
      }
    }
  });
}

void spread(const Convolution &conv, const float *weights) {
  const Maps &input = conv.phases[0];
  long taps = conv.taps.size();
  if (long(conv.phases.size()) < input.stride * input.stride)  // some pixels were never read
    std::fill_n(input.data, input.batch * input.channels * input.height * input.width, 0.f);
  for (long phase = 0; phase < long(conv.phases.size()); phase++) {
    std::vector<Tap> mirrored;
    for (const Tap &tap : conv.taps)
      if (tap.phase == phase) mirrored.push_back({tap.index, 0, -tap.down, -tap.right});
    apply(conv.grid, {conv.output}, mirrored, conv.phases[phase], weights, taps, input.channels * taps);
  }
}

// A task sums a block of the weights over a share of the pixels. The shares do not depend on the number of threads,
// and so neither does the rounding.
void sum_products(const Convolution &conv, float *result) {
  long channels = conv.phases[0].channels, filters = conv.output.channels, taps = conv.taps.size();
  long block_channels = divide_up(channels, divide_up(channels, std::max<long>(128 / conv.phases.size(), 1)));
  long block_filters = round_up(divide_up(filters, divide_up(filters, 128)), kRows);
  long across = divide_up(channels, block_channels), blocks = across * divide_up(filters, block_filters);
  long length = round_up(divide_up(conv.grid.cells, divide_up(conv.grid.cells, 784)), kLanes);
  long stretches = divide_up(conv.grid.cells, length), shares = std::min(stretches, divide_up(16, blocks));

  Window inputs(conv.grid, conv.phases, conv.taps, length), outputs(conv.grid, {conv.output}, {Tap{}}, length);
  std::vector<int> offsets = inputs.offsets(block_channels);
  offsets.resize(round_up(offsets.size(), kTaps));
  long depth = offsets.size(), quads = depth * block_filters / kRows;
  Quad *all_sums = reinterpret_cast<Quad *>(scratch<0>(blocks * shares * quads * kRows));
  Threads::shared().run(blocks * shares, [&](long task) {
    long block = task / shares, share = task % shares;
    long c = block % across * block_channels, f = block / across * block_filters;
    long own_channels = std::min(block_channels, channels - c), own_filters = std::min(block_filters, filters - f);
    float *in = scratch<1>(block_channels * inputs.channel_step);
    float *out = scratch<2>(block_filters * outputs.channel_step);
    Quad *sums = all_sums + task * quads;
    std::fill_n(sums, quads, Quad{});
    for (long stretch = stretches * share / shares; stretch < stretches * (share + 1) / shares; stretch++) {
      inputs.fill(in, stretch * length, c, own_channels);
      outputs.fill(out, stretch * length, f, own_filters);
      for (long k = 0; k < own_channels * taps; k += kTaps)
        for (long row = 0; row < own_filters; row += kRows)
          correlate(in, &offsets[k], out + row * outputs.channel_step, outputs.channel_step, length,
                    sums + row / kRows * depth + k);
    }
  });

  Threads::shared().run(blocks, [&](long block) {
    long c = block % across * block_channels, f = block / across * block_filters;
    long own_depth = std::min(block_channels, channels - c) * taps;
    Quad *sums = all_sums + block * shares * quads;
    for (long share = 1; share < shares; share++)
      for (long i = 0; i < quads; i++) sums[i] += sums[share * quads + i];
    for (long row = 0; row < std::min(block_filters, filters - f); row++)
      for (long k = 0; k < own_depth; k++)
        result[((f + row) * channels + c) * taps + k] = sums[row / kRows * depth + k][row % kRows];
  });
}

}  // namespace
