// The compiler works out Winograd's transforms (Lavin and Gray, 2016) from their interpolation points.
#pragma once

#include "memory.h"
#include "vectors.h"

template <int rows, int columns>
struct Matrix {
  static constexpr int kHeight = rows, kWidth = columns;
  float at[rows][columns] = {};

  constexpr Matrix<columns, rows> transposed() const {
    Matrix<columns, rows> result;
    for (int r = 0; r < rows; r++)
      for (int c = 0; c < columns; c++) result.at[c][r] = at[r][c];
    return result;
  }
};

// Along one axis, kStep outputs of a filter of `taps` take kSpan products, and not kStep * taps.
template <int taps>
struct Axis {
  static constexpr int kTileSide = 4;  // A longer side would save more products, but round worse.
  static constexpr int kTaps = taps, kStep = taps == 1 ? 1 : kTileSide, kSpan = kStep + taps - 1;

  // The last point is infinity. These others round far less than the usual 0, 1, -1, 2, -2.
  static constexpr double point(int i) {
    constexpr double five[] = {0, 0.625, -0.625, 1.5, -1.5}, seven[] = {0, 0.5, -0.5, 1, -1, 2, -2};
    return taps == 3 ? five[i] : seven[i];
  }

  // Row i evaluates a polynomial of `terms` at point i. `scaled` divides it by its distances to the other points.
  template <int terms>
  static constexpr Matrix<kSpan, terms> powers(bool scaled) {
    Matrix<kSpan, terms> result;
    for (int i = 0; i < kSpan - 1; i++) {
      double value = 1;
      for (int other = 0; other < kSpan - 1; other++)
        if (scaled && other != i) value /= point(i) - point(other);
      for (int k = 0; k < terms; k++, value *= point(i)) result.at[i][k] = value;
    }
    result.at[kSpan - 1][terms - 1] = 1;
    return result;
  }

  // Row i is the polynomial that is zero at all other finite points.
  static constexpr Matrix<kSpan, kSpan> vanishing() {
    Matrix<kSpan, kSpan> result;
    for (int i = 0; i < kSpan; i++) {
      result.at[i][0] = 1;
      for (int other = 0; other < kSpan - 1; other++)
        for (int k = kSpan - 1; k >= 0 && other != i; k--)
          result.at[i][k] = (k ? result.at[i][k - 1] : 0) - point(other) * result.at[i][k];
    }
    return result;
  }

  // With * for the product place by place, the two uses are:
  //
  //   output            = kToOutput (kFromFilter filter * kFromInput input)
  //   filter's gradient = kToFilter (kFromOutput output's gradient * kFromInput input)
  static constexpr auto kFromInput = vanishing();              // [kSpan][kSpan]
  static constexpr auto kFromFilter = powers<taps>(true);      // [kSpan][taps]
  static constexpr auto kFromOutput = powers<kStep>(false);    // [kSpan][kStep]
  static constexpr auto kToFilter = kFromFilter.transposed();  // [taps][kSpan]
  static constexpr auto kToOutput = kFromOutput.transposed();  // [kStep][kSpan]
};

// This equals out[r] = sum over c of matrix[r][c] * in[c], in each lane. It is unrolled, so zeros and ones are free.
template <const auto &matrix>
inline void transform(const float *in, long in_step, float *out, long out_step) {
  Vector values[matrix.kWidth];
#pragma GCC unroll 8
  for (int c = 0; c < matrix.kWidth; c++) values[c] = at(in + c * in_step);
#pragma GCC unroll 8
  for (int r = 0; r < matrix.kHeight; r++) {
    Vector sum = -Vector{};  // Adding to -0 changes nothing, and the compiler knows it.
#pragma GCC unroll 8
    for (int c = 0; c < matrix.kWidth; c++)
      if (matrix.at[r][c] != 0) sum += matrix.at[r][c] * values[c];
    at(out + r * out_step) = sum;
  }
}

// A patch is a small table of vectors. Entry (r, c) starts at data[r * row_step + c * step].
struct Patch { float *data; long row_step, step; };

// This equals the matrix product out = down in across', in each lane, where ' transposes.
template <const auto &down, const auto &across>
inline void transform(Patch in, Patch out) {
  alignas(kCacheLineBytes) float half[down.kHeight][across.kWidth][kLanes];
  for (int c = 0; c < across.kWidth; c++)
    transform<down>(in.data + c * in.step, in.row_step, half[0][c], across.kWidth * kLanes);
  for (int r = 0; r < down.kHeight; r++) transform<across>(half[r][0], kLanes, out.data + r * out.row_step, out.step);
}
