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
// A word holds neighbouring channels.
template <typename Precision>
void apply(const Grid &grid, const std::vector<Maps> &source, const std::vector<Tap> &taps, const Maps &target,
           const float *weights, long filter_step, long channel_step, Finish finish = {}) {
  Threads &threads = Threads::shared();
  long channels = source[0].channels, lines = divide_up(channels, Precision::kPerWord), depth = lines * taps.size();
  long tiles = divide_up(target.channels, kFilters), tile_step = round_up(depth * kFilters, kLanes);
  float *packed = scratch<0>(tiles * tile_step);
  long groups = std::min<long>(tiles, tiles * depth > 2048 ? 2 * threads.size() : 1);
  threads.run(groups, [&](long group) {
    for (long tile = tiles * group / groups; tile < tiles * (group + 1) / groups; tile++) {
      long rows[kFilters];
      for (long f = 0; f < kFilters; f++) rows[f] = std::min(tile * kFilters + f, target.channels - 1) * filter_step;
      Precision::make_words(packed + tile * tile_step, scratch<3>(tile_step), tile_step, [&](long which, float *to) {
        for (long c = which; c < lines * Precision::kPerWord; c += Precision::kPerWord)
          for (const Tap &tap : taps)
            for (long f = 0; f < kFilters; f++) *to++ = c < channels ? weights[rows[f] + c * channel_step + tap.index] : 0;
      });
    }
  });

  long most = std::clamp(kCacheFloats / lines / long(source.size()), kShortest, kLongest);
  long length = round_up(divide_up(grid.cells, divide_up(grid.cells, most)), kPixels);
  long stretches = divide_up(grid.cells, length);
  groups = std::min(tiles, divide_up(threads.size() > 1 ? 3 * threads.size() : 1, stretches));
  Window window(grid, source, taps, length);
  std::vector<int> offsets = window.offsets(lines);
  threads.run(stretches * groups, [&](long task) {
    long first = task / groups * length, group = task % groups, count = std::min(length, grid.cells - first);
    long step = window.channel_step;
    float *in = scratch<1>((lines + 1) * step), *out = scratch<2>(kFilters * length);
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
        for (; piece != pieces.end() && piece->cell < p + kPixels; piece++)  // fetched while the products run
          for (long f = 0; f < kFilters; f++) __builtin_prefetch(target.channel(tile * kFilters + f) + piece->pixel, 1);
        weigh<Precision>(packed + tile * tile_step, in + p, offsets.data(), depth, out + p, length);
      }
      for (long f = tile * kFilters; f < std::min((tile + 1) * kFilters, target.channels); f++) {
        float *pixels = target.channel(f), *sums = out + f % kFilters * length, bias = finish.bias_of(f);
        for_each_piece(runs, target.stride, [=, stride = target.stride](long cell, long pixel, long n) {
          store_spaced(pixels + pixel, stride, finish.clip(load_first(sums + cell, n) + bias), n);
        });
      }
    }
  });
}

template <typename Precision>
void spread(const Convolution &conv, const float *weights) {
  const Maps &input = conv.phases[0];
  long taps = conv.taps.size();
  if (long(conv.phases.size()) < input.stride * input.stride)  // some pixels were never read
    std::fill_n(input.data, input.batch * input.channels * input.height * input.width, 0.f);
  for (long phase = 0; phase < long(conv.phases.size()); phase++) {
    std::vector<Tap> mirrored;
    for (const Tap &tap : conv.taps)
      if (tap.phase == phase) mirrored.push_back({tap.index, 0, -tap.down, -tap.right});
    apply<Precision>(conv.grid, {conv.output}, mirrored, conv.phases[phase], weights, taps, input.channels * taps);
  }
}

// A task sums a block of the weights over a share of the pixels. The shares do not depend on the number of threads,
// and so neither does the rounding. A word holds cells of neighbouring stretches.
template <typename Precision>
void sum_products(const Convolution &conv, float *result) {
  long channels = conv.phases[0].channels, filters = conv.output.channels, taps = conv.taps.size();
  long block_channels = divide_up(channels, divide_up(channels, std::clamp(512 / taps, 1L, 256L)));
  long block_filters = round_up(divide_up(filters, divide_up(filters, 256)), kPanel);
  long across = divide_up(channels, block_channels), blocks = across * divide_up(filters, block_filters);
  long words = divide_up(conv.grid.cells, Precision::kPerWord), length = divide_up(words, divide_up(words, 224));
  long stretches = divide_up(words, length), shares = std::min(divide_up(stretches, 4), divide_up(8, blocks));

  Window inputs(conv.grid, conv.phases, conv.taps, length), outputs(conv.grid, {conv.output}, {Tap{}}, length);
  std::vector<int> offsets = inputs.offsets(block_channels);
  offsets.resize(round_up(offsets.size(), kLanes));
  long depth = offsets.size(), size = filters * channels * taps, panel_step = round_up(length, kLanes) * kPanel;
  float *parts = shares > 1 ? scratch<0>(shares * size) : result;
  Threads::shared().run(blocks * shares, [&](long task) {
    long share = task % shares, c0 = task / shares % across * block_channels, f0 = task / shares / across * block_filters;
    long own_channels = std::min(block_channels, channels - c0), own_filters = std::min(block_filters, filters - f0);
    long own_depth = own_channels * taps, begin = stretches * share / shares;
    float *in = scratch<1>((block_channels + 1) * inputs.channel_step), *sums = scratch<2>(depth * block_filters);
    float *panel = scratch<3>(panel_step + (kLanes + 1) * outputs.channel_step), *lines = panel + panel_step;
    for (long stretch = begin; stretch < stretches * (share + 1) / shares; stretch++) {
      Window::Stretch of_inputs[Precision::kPerWord], of_outputs[Precision::kPerWord];
      for (long which = 0; which < Precision::kPerWord; which++) {
        long first = (stretch * Precision::kPerWord + which) * length;
        of_inputs[which] = inputs.find(first), of_outputs[which] = outputs.find(first);
      }
      auto read = [](const Window &window, const Window::Stretch *found, long channel, long count, float *to) {
        for (long step = window.channel_step; count--; channel++, to += step)
          Precision::make_words(to, to + step, step, [&](long i, float *line) { window.read(found[i], channel, line); });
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
    for (long f = 0; f < own_filters; f += kLanes)
      for (long k = 0; k < own_depth; k += kLanes)
        transpose(sums + f / kPanel * kPanel * depth + k * kPanel + f % kPanel, kPanel,
                  parts + share * size + ((f0 + f) * channels + c0) * taps + k, channels * taps,
                  std::min(kLanes, own_filters - f), std::min(kLanes, own_depth - k));
  });
  add_up(parts, shares, size, result);
}

}  // namespace
