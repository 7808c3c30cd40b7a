// This file goes over all of a network's parameters at once: for the gradients' norm, and for an optimizer's update.
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

#include "threads.h"
#include "vectors.h"

// Tensors of any sizes, cut into stretches of a task each. The cuts do not depend on the number of threads.
class Stretches {
 public:
  struct Stretch { long tensor, start, end; };

  explicit Stretches(const std::vector<long> &sizes) {
    constexpr long kFloats = 16 * 1024;
    for (long tensor = 0; tensor < long(sizes.size()); tensor++)
      for (long start = 0; start < sizes[tensor]; start += kFloats)
        all_.push_back({tensor, start, std::min(start + kFloats, sizes[tensor])});
  }

  double sum_of_squares(float *const *tensors) const {
    std::vector<double> parts(all_.size());
    Threads::shared().run_neighbours(all_.size(), [&](long index) {
      auto [tensor, start, end] = all_[index];
      Sum sum;
      for (long i = start; i < end; i += kLanes) {
        Vector lanes = load_first(tensors[tensor] + i, std::min(kLanes, end - i));
        sum.add(lanes * lanes);
      }
      parts[index] = sum.total();
    });
    return std::accumulate(parts.begin(), parts.end(), 0.0);
  }

  // `tensors` holds several sets one after the other, such as weights and gradients. `update` gets a number of each.
  template <size_t... kind, typename Update>
  void update_each(float *const *tensors, std::index_sequence<kind...>, Update update) const {
    long count = all_.back().tensor + 1;
    Threads::shared().run_neighbours(all_.size(), [&](long index) {
      const Stretch stretch = all_[index];
      float *const sets[] = {tensors[kind * count + stretch.tensor]...};
      const Update own = update;  // The compiler can tell that no store changes this copy's settings.
      for (long i = stretch.start; i < stretch.end; i++) own(sets[kind][i]...);
    });
  }

 private:
  std::vector<Stretch> all_;
};

struct Momentum {
  static constexpr size_t kSets = 3;
  float lr, momentum, l2;

  void operator()(float &weight, float &velocity, float gradient) const {
    velocity = momentum * velocity + (gradient + l2 * weight);
    weight -= lr * velocity;
  }
};

// The step's size and epsilon come with the bias correction in them. `kept` is what decoupled decay leaves of a weight.
struct Adam {
  static constexpr size_t kSets = 4;
  float step_size, beta1, beta2, epsilon, l2, kept;

  void operator()(float &weight, float &mean, float &square, float gradient) const {
    gradient += l2 * weight;
    mean += (1 - beta1) * (gradient - mean);
    square += (1 - beta2) * (gradient * gradient - square);
    weight = kept * weight - step_size * mean / (std::sqrt(square) + epsilon);
  }
};

struct Average {
  static constexpr size_t kSets = 2;
  float share;

  void operator()(float &average, float latest) const { average += share * (latest - average); }
};
