// Direct convolution and its two gradients are cut into tasks that fit the cache.
#pragma once

#include <numeric>

#include "grid.h"
#include "packing.h"
#include "products.h"
#include "threads.h"

namespace {

// These size the tasks of `apply`.
constexpr long kCacheFloats = 64 * 1024;  // A thread's window of 256 kB should stay in its second-level cache.
constexpr long kShortest = 2 * kPixels;   // A shorter stretch would use each weight that it loads only once.
constexpr long kLongest = 16 * kPixels;   // A tile's sums over such a stretch, 24 kB at most, fit the first level.
constexpr long kPackedAlone = 2048;       // Up to so many rows of weights are packed without waking other threads.
constexpr int kPackingsPerThread = 2;     // More rows are packed in so many tasks for each thread.

// These size the tasks of `sum_products`. A block's sums, 512 kB at most, stay in the cache from stretch to stretch.
constexpr long kBlockDepth = 512;    // A block has at most so many channels times taps, unless one channel has more.
constexpr long kBlockSide = 256;     // It has at most so many channels, and so many filters.
constexpr long kStretchWords = 224;  // A panel of this length, 28 kB at most, fits the first-level cache.
constexpr long kShareStretches = 4;  // A share should have about so many stretches, to repay its copy of the result.

// This is the geometry that a convolution has in common with its gradients. It pads by (kernel - 1) / 2.
struct Convolution {
  Maps output;
  std::vector<Maps> phases;  // These are the phases of the input that some tap reads.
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

// A task applies a group of tiles of filters to one stretch. A word holds neighbouring channels. This equals:
//
//   for (f < target.channels) for (each cell (i, j) of the target)
//     target[f][i][j] = finish(sum over channels c and taps t of
//         weights[f * filter_step + c * channel_step + t.index] * source[t.phase][c][i + t.down][j + t.right])
template <typename Precision>
void apply(const Grid &grid, const std::vector<Maps> &source, const std::vector<Tap> &taps, const Maps &target,
           const float *weights, long filter_step, long channel_step, Finish finish, Packing &packing) {
  Threads &threads = Threads::shared();
  long channels = source[0].channels, lines = divide_up(channels, Precision::kPerWord), depth = lines * taps.size();
  long tiles = divide_up(target.channels, kFilters), tile_step = round_up(depth * kFilters, kLanes);

  // The weights are packed in the order in which `weigh` reads them. The last filter repeats to fill its tile.
  auto pack = [&](long tile, float *words) {
    long rows[kFilters];
    for (long f = 0; f < kFilters; f++) rows[f] = std::min(tile * kFilters + f, target.channels - 1) * filter_step;
    Precision::make_words(words, scratch<kForStaging>(tile_step), tile_step, [&](long which, float *to) {
      for (long c = which; c < lines * Precision::kPerWord; c += Precision::kPerWord)
        for (const Tap &tap : taps)
          for (long f = 0; f < kFilters; f++) *to++ = c < channels ? weights[rows[f] + c * channel_step + tap.index] : 0;
    });
  };
  long groups = std::min<long>(tiles, tiles * depth > kPackedAlone ? kPackingsPerThread * threads.size() : 1);
  const float *packed = packing.get(Packing::kDirect, tiles * tile_step, [&](float *to) {  // [tiles][depth][kFilters]
    threads.run(groups, [&](long group) {
      for (long tile = tiles * group / groups; tile < tiles * (group + 1) / groups; tile++)
        pack(tile, to + tile * tile_step);
    });
  });

  // The stretches are about equally long. If they are too few for the threads, the tiles are split into groups too.
  long most = std::clamp(kCacheFloats / lines / long(source.size()), kShortest, kLongest);
  long length = round_up(divide_up(grid.cells, divide_up(grid.cells, most)), kPixels);
  long stretches = divide_up(grid.cells, length);
  groups = std::min(tiles, divide_up(threads.size() > 1 ? kTasksPerThread * threads.size() : 1, stretches));
  Window window(grid, source, taps, length);
  std::vector<int> offsets = window.offsets(lines);
  threads.run(stretches * groups, [&](long task) {
    long first = task / groups * length, group = task % groups, count = std::min(length, grid.cells - first);
    long step = window.channel_step;
    float *in = scratch<kForInputs>((lines + 1) * step);  // [lines and a spare][step]
    float *out = scratch<kForSums>(kFilters * length);    // [kFilters][length]
    Window::Stretch stretch = window.find(first);
    for (long line = 0; line < lines; line++)
      Precision::make_words(in + line * step, in + (line + 1) * step, step, [&](long which, float *to) {
        window.read(stretch, line * Precision::kPerWord + which, to);
      });
    std::vector<Run> runs, pieces;
    grid.find_runs(target, first, count, 0, runs);
    for_each_piece(runs, target.stride, [&](long cell, long pixel, long n) { pieces.push_back({cell, pixel, n}); });
    for (long tile = tiles * group / groups; tile < tiles * (group + 1) / groups; tile++) {
      auto piece = pieces.begin();
      for (long p = 0; p < count; p += kPixels) {
        // The target's memory is fetched while the products run.
        for (; piece != pieces.end() && piece->cell < p + kPixels; piece++)
          for (long f = 0; f < kFilters; f++)
            __builtin_prefetch(target.channel(tile * kFilters + f) + piece->pixel, kToWrite);
        weigh<Precision>(packed + tile * tile_step, in + p, offsets.data(), depth, out + p, length);
      }
      for (long f = tile * kFilters; f < std::min((tile + 1) * kFilters, target.channels); f++) {
        float *sums = out + f % kFilters * length, gain = finish.gain_of(f), bias = finish.bias_of(f);
        long start = f * target.height * target.width, stride = target.stride;
        for_each_piece(runs, stride, [=, output = target.data](long cell, long pixel, long n) {
          finish.store(output, start + pixel, load_first(sums + cell, n) * gain + bias, n, stride);
        });
      }
    }
  });
}

// This writes the input's gradient, which is also the transposed convolution. Each phase of the input is a convolution
// of the output with that phase's taps, mirrored. The weights are [filters][channels][taps].
template <typename Precision>
void spread(const Convolution &conv, const float *weights, Finish finish, Packing &packing) {
  const Maps &input = conv.phases[0];
  long taps = conv.taps.size();
  if (long(conv.phases.size()) < input.stride * input.stride)  // Some pixels were never read.
    std::fill_n(input.data, input.batch * input.channels * input.height * input.width, 0.f);
  for (long phase = 0; phase < long(conv.phases.size()); phase++) {
    std::vector<Tap> mirrored;
    for (const Tap &tap : conv.taps)
      if (tap.phase == phase) mirrored.push_back({tap.index, 0, -tap.down, -tap.right});
    apply<Precision>(conv.grid, {conv.output}, mirrored, conv.phases[phase], weights, taps, input.channels * taps,
                     finish, packing);
  }
}

// This writes the weights' gradient, which is [filters][channels][taps]. It equals:
//
//   for (f < filters) for (c < channels) for (each tap t)
//     result[f][c][t.index] = sum over cells (i, j) of output[f][i][j] * phases[t.phase][c][i + t.down][j + t.right]
//
// A task sums a block of the weights over a share of the pixels. The shares do not depend on the number of threads,
// and so neither does the rounding. A word holds cells of neighbouring stretches.
template <typename Precision>
void sum_products(const Convolution &conv, float *result) {
  long channels = conv.phases[0].channels, filters = conv.output.channels, taps = conv.taps.size();
  long block_channels = divide_up(channels, divide_up(channels, std::clamp(kBlockDepth / taps, 1L, long{kBlockSide})));
  long block_filters = round_up(divide_up(filters, divide_up(filters, kBlockSide)), kPanel);
  long across = divide_up(channels, block_channels), blocks = across * divide_up(filters, block_filters);
  long words = divide_up(conv.grid.cells, Precision::kPerWord);
  long length = divide_up(words, divide_up(words, kStretchWords)), stretches = divide_up(words, length);
  long shares = std::min(divide_up(stretches, kShareStretches), divide_up(kGradientTasks, blocks));

  Window inputs(conv.grid, conv.phases, conv.taps, length), outputs(conv.grid, {conv.output}, {Tap{}}, length);
  std::vector<int> offsets = inputs.offsets(block_channels);
  offsets.resize(round_up(offsets.size(), std::lcm(kBand, kLanes)));
  long depth = offsets.size(), size = filters * channels * taps, panel_step = round_up(length, kLanes) * kPanel;
  float *parts = shares > 1 ? scratch<kForAllTasks>(shares * size) : result;  // [shares][filters][channels][taps]
  Threads::shared().run(blocks * shares, [&](long task) {
    long share = task % shares;
    long c0 = task / shares % across * block_channels, f0 = task / shares / across * block_filters;
    long own_channels = std::min(block_channels, channels - c0), own_filters = std::min(block_filters, filters - f0);
    long own_depth = own_channels * taps, begin = stretches * share / shares;
    float *in = scratch<kForInputs>((block_channels + 1) * inputs.channel_step);  // [channels and a spare][step]
    float *sums = scratch<kForSums>(depth * block_filters);                       // [panels][depth][kPanel]
    float *panel = scratch<kForStaging>(panel_step + (kLanes + 1) * outputs.channel_step);  // [length][kPanel]
    float *lines = panel + panel_step;  // [kLanes filters and a spare][outputs.channel_step]
    for (long stretch = begin; stretch < stretches * (share + 1) / shares; stretch++) {
      Window::Stretch of_inputs[Precision::kPerWord], of_outputs[Precision::kPerWord];
      for (long which = 0; which < Precision::kPerWord; which++) {
        long first = (stretch * Precision::kPerWord + which) * length;
        of_inputs[which] = inputs.find(first), of_outputs[which] = outputs.find(first);
      }
      auto read = [](const Window &window, const Window::Stretch *found, long channel, long count, float *to) {
        for (long step = window.channel_step; count--; channel++, to += step)
          Precision::make_words(to, to + step, step, [&](long i, float *line) {
            window.read(found[i], channel, line);
          });
      };
      read(inputs, of_inputs, c0, own_channels, in);
      for (long f = 0; f < own_filters; f += kPanel) {
        for (long half = 0; half < kPanel; half += kLanes) {
          read(outputs, of_outputs, f0 + f + half, kLanes, lines);
          for (long p = 0; p < length; p += kLanes)
            transpose(lines + p, outputs.channel_step, panel + p * kPanel + half, kPanel);
        }
        for (long k = 0; k < own_depth; k += kBand)
          correlate<Precision>(in, &offsets[k], panel, length, sums + f * depth + k * kPanel, stretch > begin);
      }
    }
    // The sums have the filter as their last axis, and the result has it as its first.
    for (long f = 0; f < own_filters; f += kLanes)
      for (long k = 0; k < own_depth; k += kLanes)
        transpose(sums + f / kPanel * kPanel * depth + k * kPanel + f % kPanel, kPanel,
                  parts + share * size + ((f0 + f) * channels + c0) * taps + k, channels * taps,
                  std::min(kLanes, own_filters - f), std::min(kLanes, own_depth - k));
  });
  add_up(parts, shares, size, result);
}

}  // namespace
