// This bidirectional LSTM is for inference, and has no gradient. The gates are input, forget, cell and output.
#pragma once

#include <cmath>

#include "grid.h"
#include "products.h"
#include "threads.h"

struct Lstm {
  long steps, rows, inputs, hidden;
  const float *from_input, *from_state, *bias;  // [2][4 * hidden][inputs], [2][4 * hidden][hidden], [2][4 * hidden]

  // The input is [steps][rows][inputs], and the output [steps][rows][2][hidden].
  // A task takes some rows through all the steps in one direction.
  void run(const float *input, float *output) const {
    constexpr long kRows = 2 * kBand;
    long depth = inputs + hidden, panels = divide_up(4 * hidden, kPanel);
    const float *weights = pack(depth, panels);
    Threads::shared().run(2 * divide_up(rows, kRows), [&](long task) {
      long direction = task % 2, first = task / 2 * kRows, count = std::min(kRows, rows - first);
      std::vector<float> in(kRows * depth), memory(kRows * hidden);  // Each row of `in` is an input, and then a state.
      float *sums = scratch<kForSums>(panels * kRows * kPanel);      // [panels][kRows][kPanel]
      for (long taken = 0; taken < steps; taken++) {
        long start = (direction ? steps - 1 - taken : taken) * rows + first;
        for (long r = 0; r < count; r++) std::copy_n(input + (start + r) * inputs, inputs, &in[r * depth]);
        for (long p = 0; p < panels; p++)
          for (long r = 0; r < count; r += kBand) {
            const float *panel = weights + (direction * panels + p) * depth * kPanel;
            multiply(&in[r * depth], depth, 1, panel, kPanel, depth, sums + (p * kRows + r) * kPanel, false, panel);
          }
        for (long r = 0; r < count; r++)
          for (long h = 0; h < hidden; h++) {
            auto gate = [&](long which) {
              long g = which * hidden + h;
              return sums[(g / kPanel * kRows + r) * kPanel + g % kPanel] + bias[direction * 4 * hidden + g];
            };
            float &cell = memory[r * hidden + h], &state = in[r * depth + inputs + h];
            cell = sigmoid(gate(1)) * cell + sigmoid(gate(0)) * tanh(gate(2));
            output[((start + r) * 2 + direction) * hidden + h] = state = sigmoid(gate(3)) * tanh(cell);
          }
      }
    });
  }

 private:
  static float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
  static float tanh(float x) { return 2 * sigmoid(2 * x) - 1; }  // The library's own takes several times as long.

  // The result is [2][panels][depth][kPanel]. The last gate repeats to fill its panel.
  const float *pack(long depth, long panels) const {
    float *packed = scratch<kForAllTasks>(2 * panels * depth * kPanel);
    Threads::shared().run(2 * panels, [&](long panel) {
      for (long lane = 0; lane < kPanel; lane++) {
        long g = panel / panels * 4 * hidden + std::min(panel % panels * kPanel + lane, 4 * hidden - 1);
        for (long k = 0; k < depth; k++)
          packed[(panel * depth + k) * kPanel + lane] =
              k < inputs ? from_input[g * inputs + k] : from_state[g * hidden + k - inputs];
      }
    });
    return packed;
  }
};
