// Winograd's convolution and its gradients need a quarter of the products (3x3) or two fifths (1x5 and 5x1).
//
// The maps are cut into tiles. Transformed, a tile has kPlaces places, and each place is one matrix product over
// the channels. It works only at stride 1.
#pragma once

#include "packing.h"
#include "products.h"
#include "strips.h"
#include "threads.h"
#include "transforms.h"

template <int tall, int wide>
class Winograd {
  using Down = Axis<tall>;
  using Across = Axis<wide>;
  static constexpr long kPlaces = Down::kSpan * Across::kSpan, kArea = tall * wide;

  // With few channels the transforms of the maps cost more than they save, and with few tiles those of the filters.
  static constexpr long kChannelsThatPay = 16, kTilesThatPay = 24;

  // These size the stretches of `apply`. Every stretch reads all the filters, so it is longer if they are many.
  static constexpr long kStretchFloats = 96 * 1024;  // A stretch's 384 kB of inputs should stay in the second level.
  static constexpr long kManyFilterRows = 8192;      // So many rows of kPanel floats are 1 MB under AVX-512.
  static constexpr long kFewestTiles = 24, kFewestWithManyRows = 48, kMostTiles = 96;  // All are whole bands.

  // These size the tasks of `sum_products`. A block's sums take about 512 kB with either number of places.
  static constexpr bool kIsSquare = tall > 1 && wide > 1;     // A square filter has 36 places, and the others have 8.
  static constexpr long kBlockSide = kIsSquare ? 64 : 128;    // A block has so many channels, and so many filters.
  static constexpr long kStretchTiles = kIsSquare ? 24 : 64;  // A stretch then takes about as much as the sums.
  static constexpr long kShareStretches = 8;  // A share should have about so many, to repay its copy of the result.

  // A strip has room for the longest run of tiles, for its padding, and for the pixels that `read_strip` may spill.
  static constexpr long kStripRow = (kMostTiles * Across::kStep + wide + kLanes) * kLanes;

 public:
  explicit Winograd(const Maps &maps)
      : rows_(divide_up(maps.height, Down::kStep)), columns_(divide_up(maps.width, Across::kStep)),
        tiles_(maps.batch * rows_ * columns_) {}

  bool pays(long channels, long filters) const {
    return std::min(channels, filters) >= kChannelsThatPay && tiles_ >= kTilesThatPay;
  }

  // Filter f's taps for channel c start at weights[f * filter_step + c * channel_step]. For the input's gradient they
  // are `mirrored`. A task takes one stretch through a group of blocks of kPanel filters. Between transforms it equals:
  //
  //   for (each place) for (each tile) for (each filter f)
  //     out[place][tile][f] = sum over channels c of in[place][tile][c] * filters[place][c][f]
  void apply(const Maps &source, const Maps &target, const float *weights, long filter_step, long channel_step,
             bool mirrored, Finish finish, Packing &packing) const {
    Threads &threads = Threads::shared();
    long channels = source.channels, blocks = divide_up(target.channels, kPanel), panel = channels * kPanel | kOddLines;
    auto pack = [&](long block, float *to) {
      for (long c = 0; c < channels; c++)
        for (long f = 0; f < kPanel; f += kLanes) {
          alignas(kCacheLineBytes) float taps[kArea][kLanes];
          for (long lane = 0; lane < kLanes; lane++) {
            long filter = std::min(block * kPanel + f + lane, target.channels - 1);
            const float *own = weights + filter * filter_step + c * channel_step;
            for (long t = 0; t < kArea; t++) taps[mirrored ? kArea - 1 - t : t][lane] = own[t];
          }
          transform<Down::kFromFilter, Across::kFromFilter>({taps[0], wide * kLanes, kLanes},
                                                            places(to + c * kPanel + f, panel));
        }
    };
    const float *filters = packing.get(Packing::kWinograd, (blocks * kPlaces + 1) * panel, [&](float *to) {
      threads.run(blocks, [&](long block) { pack(block, to + block * kPlaces * panel); });
    });  // [blocks][kPlaces][channels][kPanel]

    long most = std::clamp(kStretchFloats / kPlaces / channels,
                           long{kPlaces * channels * blocks > kManyFilterRows ? kFewestWithManyRows : kFewestTiles},
                           kMostTiles);
    long length = round_up(divide_up(tiles_, divide_up(tiles_, most)), kBand), stretches = divide_up(tiles_, length);
    long groups =
        std::min(blocks, divide_up(stretches > 1 ? kTasksPerThread * threads.size() : threads.size(), stretches));
    long step = round_up(channels, kLanes) | kOddLines;
    long in_place = length * step | kOddLines, out_place = length * kPanel | kOddLines;
    threads.run(stretches * groups, [&](long task) {
      long first = task / groups * length, count = std::min(length, tiles_ - first), group = task % groups;
      float *in = scratch<kForInputs>(kPlaces * in_place);  // [kPlaces][length][step]
      float *out = scratch<kForSums>(kPlaces * out_place);  // [kPlaces][length][kPanel]
      read<Down::kFromInput, Across::kFromInput>(source, first, count, 0, channels, in, in_place, step);
      for (long block = blocks * group / groups; block < blocks * (group + 1) / groups; block++) {
        for (long place = 0; place < kPlaces; place++) {
          const float *right = filters + (block * kPlaces + place) * panel;
          // The bands take turns to fetch the two halves of the next place's panel.
          for (long tile = 0; tile < count; tile += kBand)
            multiply(in + place * in_place + tile * step, step, 1, right, kPanel, channels,
                     out + place * out_place + tile * kPanel, false, right + panel + tile / kBand % 2 * kLanes);
        }
        write(out, out_place, first, count, block * kPanel, target, finish);
      }
    });
  }

  // This writes the weights' gradient, which is [filters][channels][kArea]. Between the transforms it equals:
  //
  //   for (each place) for (each channel c) for (each filter f)
  //     sums[place][c][f] = sum over tiles of in[place][tile][c] * out[place][tile][f]
  //
  // A task sums a block of the weights over a share of the tiles. The shares do not depend on the number of threads.
  void sum_products(const Maps &input, const Maps &gradient, float *result) const {
    long channels = input.channels, filters = gradient.channels, size = filters * channels * kArea;
    long side = kBlockSide, length = kStretchTiles, stretches = divide_up(tiles_, length);
    long across = divide_up(channels, side), blocks = across * divide_up(filters, side);
    long shares = std::min(divide_up(stretches, kShareStretches), divide_up(kGradientTasks, blocks));
    float *parts = shares > 1 ? scratch<kForAllTasks>(shares * size) : result;  // [shares][filters][channels][kArea]
    Threads::shared().run(blocks * shares, [&](long task) {
      long share = task % shares, c0 = task / shares % across * side, f0 = task / shares / across * side;
      long own_channels = std::min(side, channels - c0), own_filters = std::min(side, filters - f0);
      long depth = round_up(own_channels, kLanes), width = round_up(own_filters, kPanel);
      long in_place = length * depth | kOddLines, out_place = length * width | kOddLines;
      long banded = round_up(own_channels, kBand), sum_place = banded * width | kOddLines;
      float *in = scratch<kForInputs>(kPlaces * (in_place + out_place));      // [kPlaces][length][depth]
      float *out = in + kPlaces * in_place;                                   // [kPlaces][length][width]
      float *sums = scratch<kForSums>(kPlaces * sum_place);                   // [kPlaces][panels][banded][kPanel]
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
                       sums + place * sum_place + f * banded + c * kPanel, stretch > begin, right + out_place);
            }
      }
      for (long f = 0; f < own_filters; f += kLanes)
        for (long c = 0; c < own_channels; c++) {
          alignas(kCacheLineBytes) float taps[kArea][kLanes];
          float *sum = sums + f / kPanel * kPanel * banded + c * kPanel + f % kPanel;
          transform<Down::kToFilter, Across::kToFilter>(places(sum, sum_place), {taps[0], wide * kLanes, kLanes});
          for (long lane = 0; lane < std::min(kLanes, own_filters - f); lane++)
            for (long t = 0; t < kArea; t++)
              parts[share * size + ((f0 + f + lane) * channels + c0 + c) * kArea + t] = taps[t][lane];
        }
    });
    add_up(parts, shares, size, result);
  }

 private:
  // This views one vector in each place as a table of Down::kSpan by Across::kSpan.
  static Patch places(float *data, long place_step) { return {data, Across::kSpan * place_step, place_step}; }

  // This calls visit(tile - first, how many, the top row of their outputs) for tiles that lie side by side.
  template <typename Visit>
  void for_each_run(long first, long count, long channel, Visit visit) const {
    for (long tile = first, run; tile < first + count; tile += run) {
      long row = tile / columns_, column = tile % columns_;
      run = std::min(columns_ - column, first + count - tile);
      visit(tile - first, run,
            Row{row / rows_, channel, row % rows_ * Down::kStep, column * Across::kStep, run * Across::kStep});
    }
  }

  // This transforms `count` tiles from `first` on, in `channels` from `channel` on, into to[place][tile][channel].
  template <const auto &down, const auto &across>
  void read(const Maps &maps, long first, long count, long channel, long channels, float *to, long place_step,
            long tile_step) const {
    constexpr long top = (down.kWidth - Down::kStep) / 2, left = (across.kWidth - Across::kStep) / 2;
    float *strip = scratch<kForStaging>(Down::kSpan * kStripRow);  // [rows of a tile][pixels][kLanes]
    for (long c = 0; c < channels; c += kLanes)
      for_each_run(first, count, channel + c, [&](long tile, long run, Row row) {
        for (long y = 0; y < down.kWidth; y++)
          read_strip(maps, {row.image, row.channel, row.y + y - top, row.x - left, row.length + 2 * left},
                     strip + y * kStripRow);
        for (long i = 0; i < run; i++)
          transform<down, across>({strip + i * Across::kStep * kLanes, kStripRow, kLanes},
                                  places(to + (tile + i) * tile_step + c, place_step));
      });
  }

  // This transforms from[place][tile][kPanel] back into pixels of the channels from `filter` on.
  void write(float *from, long place_step, long first, long count, long filter, const Maps &maps, Finish finish) const {
    float *strip = scratch<kForStaging>(Down::kSpan * kStripRow);  // [rows of a tile][pixels][kLanes]
    for (long f = 0; f < std::min(kPanel, maps.channels - filter); f += kLanes)
      for_each_run(first, count, filter + f, [&](long tile, long run, Row row) {
        for (long i = 0; i < run; i++)
          transform<Down::kToOutput, Across::kToOutput>(places(from + (tile + i) * kPanel + f, place_step),
                                                        {strip + i * Across::kStep * kLanes, kStripRow, kLanes});
        for (long y = 0; y < Down::kStep; y++, row.y++) write_strip(maps, row, strip + y * kStripRow, finish);
      });
  }

  long rows_, columns_, tiles_;  // The tiles are numbered as [batch][rows_][columns_].
};

// This calls use(winograd) and returns true, if there is one for these filters and it pays.
template <typename Use>
bool with_winograd(const Maps &maps, const Maps &weights, long stride, Use use) {
  auto attempt = [&](auto winograd) { return winograd.pays(weights.channels, weights.batch) && (use(winograd), true); };
  if (stride != 1) return false;
  if (weights.height == 3 && weights.width == 3) return attempt(Winograd<3, 3>(maps));
  if (weights.height == 1 && weights.width == 5) return attempt(Winograd<1, 5>(maps));
  return weights.height == 5 && weights.width == 1 && attempt(Winograd<5, 1>(maps));
}
