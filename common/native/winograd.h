// Convolution at stride 1, and its gradients, with a quarter of the products (3x3) or two fifths (1x5 and 5x1).
//
// The maps are cut into tiles. Transformed, a tile has kPlaces places, and each place is one matrix product over
// the channels. All buffers are [place][tile or channel][channel or filter].
#pragma once

#include "products.h"
#include "strips.h"
#include "threads.h"
#include "transforms.h"

template <int tall, int wide>
class Winograd {
  using Down = Axis<tall>;
  using Across = Axis<wide>;
  static constexpr long kPlaces = Down::kSpan * Across::kSpan, kArea = tall * wide;
  static constexpr long kMostTiles = 96, kStripRow = (kMostTiles * Across::kStep + wide + kLanes) * kLanes;

 public:
  explicit Winograd(const Maps &maps)
      : rows_(divide_up(maps.height, Down::kStep)), columns_(divide_up(maps.width, Across::kStep)),
        tiles_(maps.batch * rows_ * columns_) {}

  // With few channels the transforms of the maps cost more than they save, and with few tiles those of the filters.
  bool pays(long channels, long filters) const { return std::min(channels, filters) >= 16 && tiles_ >= 24; }

  // Filter f's taps for channel c start at weights[f * filter_step + c * channel_step].
  void apply(const Maps &source, const Maps &target, const float *weights, long filter_step, long channel_step,
             bool mirrored, Finish finish) const {
    Threads &threads = Threads::shared();
    long channels = source.channels, blocks = divide_up(target.channels, kPanel), panel = channels * kPanel | 16;
    float *filters = scratch<0>((blocks * kPlaces + 1) * panel);
    threads.run(blocks, [&](long block) {
      for (long c = 0; c < channels; c++)
        for (long f = 0; f < kPanel; f += kLanes) {
          alignas(64) float taps[kArea][kLanes];
          for (long lane = 0; lane < kLanes; lane++) {
            long filter = std::min(block * kPanel + f + lane, target.channels - 1);
            const float *own = weights + filter * filter_step + c * channel_step;
            for (long t = 0; t < kArea; t++) taps[mirrored ? kArea - 1 - t : t][lane] = own[t];
          }
          transform<Down::kFromFilter, Across::kFromFilter>(
              {taps[0], wide * kLanes, kLanes}, places(filters + block * kPlaces * panel + c * kPanel + f, panel));
        }
    });

    long most = std::clamp(96 * 1024 / kPlaces / channels, kPlaces * channels * blocks > 8192 ? 48L : 24L, kMostTiles);
    long length = round_up(divide_up(tiles_, divide_up(tiles_, most)), kBand), stretches = divide_up(tiles_, length);
    long groups = std::min(blocks, divide_up(stretches > 1 ? 3 * threads.size() : threads.size(), stretches));
    long step = round_up(channels, kLanes) | 16, in_place = length * step | 16, out_place = length * kPanel | 16;
    threads.run(stretches * groups, [&](long task) {
      long first = task / groups * length, count = std::min(length, tiles_ - first), group = task % groups;
      float *in = scratch<1>(kPlaces * in_place), *out = scratch<2>(kPlaces * out_place);
      read<Down::kFromInput, Across::kFromInput>(source, first, count, 0, channels, in, in_place, step);
      for (long block = blocks * group / groups; block < blocks * (group + 1) / groups; block++) {
        for (long place = 0; place < kPlaces; place++) {
          const float *right = filters + (block * kPlaces + place) * panel;
          for (long tile = 0; tile < count; tile += kBand)
            multiply(in + place * in_place + tile * step, step, 1, right, kPanel, channels,
                     out + place * out_place + tile * kPanel, false, right + panel + tile / kBand % 2 * kLanes);
        }
        write(out, out_place, first, count, block * kPanel, target, finish);
      }
    });
  }

  // A task sums a block of the weights over a share of the tiles. The shares do not depend on the number of threads.
  void sum_products(const Maps &input, const Maps &gradient, float *result) const {
    long channels = input.channels, filters = gradient.channels, size = filters * channels * kArea;
    long side = kPlaces > 8 ? 64 : 128, length = kPlaces > 8 ? 24 : 64, stretches = divide_up(tiles_, length);
    long across = divide_up(channels, side), blocks = across * divide_up(filters, side);
    long shares = std::min(divide_up(stretches, 8), divide_up(8, blocks));
    float *parts = shares > 1 ? scratch<0>(shares * size) : result;
    Threads::shared().run(blocks * shares, [&](long task) {
      long share = task % shares, c0 = task / shares % across * side, f0 = task / shares / across * side;
      long own_channels = std::min(side, channels - c0), own_filters = std::min(side, filters - f0);
      long depth = round_up(own_channels, kLanes), width = round_up(own_filters, kPanel);
      long in_place = length * depth | 16, out_place = length * width | 16, sum_place = depth * width | 16;
      float *in = scratch<1>(kPlaces * (in_place + out_place)), *out = in + kPlaces * in_place;
      float *sums = scratch<2>(kPlaces * sum_place + kBand * kPanel);
      long begin = stretches * share / shares;
      for (long stretch = begin; stretch < stretches * (share + 1) / shares; stretch++) {
        long first = stretch * length, count = std::min(length, tiles_ - first);
        read<Down::kFromInput, Across::kFromInput>(input, first, count, c0, depth, in, in_place, depth);
        read<Down::kFromOutput, Across::kFromOutput>(gradient, first, count, f0, width, out, out_place, width);
        for (long place = 0; place < kPlaces; place++)
          for (long f = 0; f < width; f += kPanel)
            for (long c = 0; c < own_channels; c += kBand) {
              const float *right = out + place * out_place + f;
              multiply(in + place * in_place + c, 1, depth, right, width, count,
                       sums + place * sum_place + f * depth + c * kPanel, stretch > begin, right + out_place);
            }
      }
      for (long f = 0; f < own_filters; f += kLanes)
        for (long c = 0; c < own_channels; c++) {
          alignas(64) float taps[kArea][kLanes];
          float *sum = sums + f / kPanel * kPanel * depth + c * kPanel + f % kPanel;
          transform<Down::kToFilter, Across::kToFilter>(places(sum, sum_place), {taps[0], wide * kLanes, kLanes});
          for (long lane = 0; lane < std::min(kLanes, own_filters - f); lane++)
            for (long t = 0; t < kArea; t++)
              parts[share * size + ((f0 + f + lane) * channels + c0 + c) * kArea + t] = taps[t][lane];
        }
    });
    add_up(parts, shares, size, result);
  }

 private:
  static Patch places(float *data, long place_step) { return {data, Across::kSpan * place_step, place_step}; }

  // Calls visit(tile - first, how many, the top row of their outputs) for tiles that lie side by side.
  template <typename Visit>
  void for_each_run(long first, long count, long channel, Visit visit) const {
    for (long tile = first, run; tile < first + count; tile += run) {
      long row = tile / columns_, column = tile % columns_;
      run = std::min(columns_ - column, first + count - tile);
      visit(tile - first, run,
            Row{row / rows_, channel, row % rows_ * Down::kStep, column * Across::kStep, run * Across::kStep});
    }
  }

  template <const auto &down, const auto &across>
  void read(const Maps &maps, long first, long count, long channel, long channels, float *to, long place_step,
            long tile_step) const {
    constexpr long top = (down.kWidth - Down::kStep) / 2, left = (across.kWidth - Across::kStep) / 2;
    float *strip = scratch<3>(Down::kSpan * kStripRow);
    for (long c = 0; c < channels; c += kLanes)
      for_each_run(first, count, channel + c, [&](long tile, long run, Row row) {
        for (long y = 0; y < down.kWidth; y++)
          read_strip(maps, {row.picture, row.channel, row.y + y - top, row.x - left, row.length + 2 * left},
                     strip + y * kStripRow);
        for (long i = 0; i < run; i++)
          transform<down, across>({strip + i * Across::kStep * kLanes, kStripRow, kLanes},
                                  places(to + (tile + i) * tile_step + c, place_step));
      });
  }

  void write(float *from, long place_step, long first, long count, long filter, const Maps &maps, Finish finish) const {
    float *strip = scratch<3>(Down::kSpan * kStripRow);
    for (long f = 0; f < std::min(kPanel, maps.channels - filter); f += kLanes)
      for_each_run(first, count, filter + f, [&](long tile, long run, Row row) {
        for (long i = 0; i < run; i++)
          transform<Down::kToOutput, Across::kToOutput>(places(from + (tile + i) * kPanel + f, place_step),
                                                        {strip + i * Across::kStep * kLanes, kStripRow, kLanes});
        for (long y = 0; y < Down::kStep; y++, row.y++) write_strip(maps, row, strip + y * kStripRow, finish);
      });
  }

  long rows_, columns_, tiles_;
};

// Calls use(winograd) and returns true, if there is one for these filters and it pays.
template <typename Use>
bool with_winograd(const Maps &maps, const Maps &weights, long stride, Use use) {
  auto attempt = [&](auto winograd) { return winograd.pays(weights.channels, weights.batch) && (use(winograd), true); };
  if (stride != 1) return false;
  if (weights.height == 3 && weights.width == 3) return attempt(Winograd<3, 3>(maps));
  if (weights.height == 1 && weights.width == 5) return attempt(Winograd<1, 5>(maps));
  return weights.height == 5 && weights.width == 1 && attempt(Winograd<5, 1>(maps));
}
