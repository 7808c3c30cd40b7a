// These norms go by the statistics of their input: batch norm in training, and instance norm. They include the sum and
// the ReLU that may follow. A task makes all its passes over one channel, which so stays in the cache.
#pragma once

#include <cmath>

#include "grid.h"
#include "vectors.h"
#include "threads.h"

// A group is the samples n of one channel that have statistics in common: those with n % splits == split.
struct Group {
  const Maps &maps;
  long channel, split, splits;

  long size() const { return maps.batch / splits * maps.height * maps.width; }

  // This calls visit(index, how many) for at most kLanes pixels at a time.
  template <typename Visit>
  void for_each(Visit visit) const {
    long plane = maps.height * maps.width;
    for (long n = split; n < maps.batch; n += splits) {
      long i = (n * maps.channels + channel) * plane, end = i + plane;
      for (; i + kLanes <= end; i += kLanes) visit(i, kLanes);
      if (i < end) visit(i, end - i);
    }
  }

  // This fetches the same place in the next channel, as the processor cannot foresee the jump.
  void fetch(const float *place) const {
    __builtin_prefetch(place + maps.height * maps.width, kToRead, kIntoSecondLevel);
  }

  struct Moments { float mean, variance; };

  // The variance has a pass of its own, as the mean of squares less the squared mean would lose digits.
  Moments moments() const {
    Sum sum, squares;
    for_each([&](long i, long count) { sum.add(load_first(maps.data + i, count)); });
    float mean = sum.total() / size();
    for_each([&](long i, long count) {
      Vector centred = load_first(maps.data + i, count, mean) - mean;
      fetch(maps.data + i);
      squares.add(centred * centred);
    });
    return {mean, float(squares.total() / size())};
  }
};

struct Norm {
  Maps input;
  const float *gamma;       // [channels]
  float epsilon, momentum;  // The momentum is the fraction of the running statistics that is new.
  long splits;              // A setting of 0 gives each sample a split of its own.
  bool relu;

  enum Setting { kEpsilon, kMomentum, kSplits, kRelu };  // `norm_settings` in operators.py has the same order.

  Norm(Maps input, const float *gamma, const float *settings)
      : input(input), gamma(gamma), epsilon(settings[kEpsilon]), momentum(settings[kMomentum]),
        splits(settings[kSplits] ? long(settings[kSplits]) : input.batch), relu(settings[kRelu]) {}

  // In each group this equals: output = relu((input - mean) / sqrt(variance + epsilon) * gamma + beta + shortcut).
  // The running statistics are [splits][channels], and are changed in place as MindSpore's own operator does.
  void forward(const float *beta, float *means, float *variances, const float *shortcut, float *output) const {
    Threads::shared().run_neighbours(input.channels * splits, [&](long task) {
      Group group{input, task % input.channels, task / input.channels, splits};
      auto [mean, variance] = group.moments();
      if (momentum) {
        means[task] += momentum * (mean - means[task]);
        variances[task] += momentum * (variance * group.size() / std::max(group.size() - 1, 1L) - variances[task]);
      }
      float gain = gamma[group.channel] / std::sqrt(variance + epsilon), shift = beta[group.channel];
      group.for_each([=, mean = mean, x = input.data, finish = Finish{nullptr, relu}](long i, long count) {
        Vector value = (load_first(x + i, count) - mean) * gain + shift;
        group.fetch(output + i);
        if (shortcut) group.fetch(shortcut + i);
        store_first(output + i, finish.clip(shortcut ? value + load_first(shortcut + i, count) : value), count);
      });
    });
  }

  // With unit = (input - mean) / sqrt(variance + epsilon), and with sums and means over a group, this equals:
  //
  //   to_shortcut = passed = relu && output <= 0 ? 0 : gradient
  //   to_beta += sum(passed), to_gamma += sum(passed * unit)
  //   to_input = (passed - mean(passed) - unit * mean(passed * unit)) * gamma / sqrt(variance + epsilon)
  void backward(const float *output, const float *gradient, float *to_input, float *to_gamma, float *to_beta,
                float *to_shortcut) const {
    float *passed = to_shortcut ? to_shortcut : to_input;  // This holds the gradient behind the ReLU.
    Threads::shared().run_neighbours(input.channels, [&](long channel) {
      to_gamma[channel] = to_beta[channel] = 0;
      for (long split = 0; split < splits; split++) {
        Group group{input, channel, split, splits};
        Group::Moments moments = group.moments();
        float mean = moments.mean, inverse = 1 / std::sqrt(moments.variance + epsilon), *x = input.data;
        Sum sum, products;
        group.for_each([=, &sum, &products, relu = relu](long i, long count) {
          Vector value = load_first(gradient + i, count);
          if (relu) value = load_first(output + i, count) > 0 ? value : 0;
          store_first(passed + i, value, count);
          group.fetch(passed + i);
          sum.add(value), products.add(value * (load_first(x + i, count) - mean));
        });
        to_beta[channel] += sum.total(), to_gamma[channel] += products.total() * inverse;
        float gain = gamma[channel] * inverse, offset = sum.total() / group.size();
        float slope = products.total() * inverse * inverse / group.size();
        group.for_each([=](long i, long count) {
          Vector centred = load_first(x + i, count) - mean;
          group.fetch(gradient + i), group.fetch(output + i);
          store_first(to_input + i, (load_first(passed + i, count) - offset - centred * slope) * gain, count);
        });
      }
    });
  }

  // A fixed norm is `forward` with the running statistics in the place of the input's own, and nothing to learn.
  void rescale(const float *beta, const float *means, const float *variances, const float *shortcut,
               float *output) const {
    Threads::shared().run_neighbours(input.channels, [&](long c) {
      float gain = gamma[c] / std::sqrt(variances[c] + epsilon), mean = means[c], shift = beta[c];
      Group{input, c, 0, 1}.for_each([=, x = input.data, finish = Finish{nullptr, relu}](long i, long count) {
        Vector value = (load_first(x + i, count) - mean) * gain + shift;
        store_first(output + i, finish.clip(shortcut ? value + load_first(shortcut + i, count) : value), count);
      });
    });
  }

  // Here `input` is the output's gradient. This equals:
  //
  //   to_shortcut = passed = relu && output <= 0 ? 0 : input
  //   to_input = passed * gamma / sqrt(variance + epsilon)
  void rescale_backward(const float *variances, const float *output, float *to_input, float *to_shortcut) const {
    Threads::shared().run_neighbours(input.channels, [&](long c) {
      float gain = gamma[c] / std::sqrt(variances[c] + epsilon);
      Group{input, c, 0, 1}.for_each([=, gradient = input.data, relu = relu](long i, long count) {
        Vector passed = load_first(gradient + i, count);
        if (relu) passed = load_first(output + i, count) > 0 ? passed : 0;
        if (to_shortcut) store_first(to_shortcut + i, passed, count);
        store_first(to_input + i, passed * gain, count);
      });
    });
  }
};

// This is the gradient of a Finish: passed = output > 0 ? gradient : 0, and to_bias[c] is its sum over channel c.
// Without a ReLU, `output` and `passed` are null.
inline void finish_gradient(const Maps &gradient, const float *output, float *passed, float *to_bias) {
  Threads::shared().run_neighbours(gradient.channels, [&](long channel) {
    Sum sum;
    Group{gradient, channel, 0, 1}.for_each([=, &sum, data = gradient.data](long i, long count) {
      Vector value = load_first(data + i, count);
      if (output) store_first(passed + i, value = load_first(output + i, count) > 0 ? value : 0, count);
      sum.add(value);
    });
    to_bias[channel] = sum.total();
  });
}
