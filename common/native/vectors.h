// The compiler's portable vectors, as wide as this processor's.
#pragma once

#if defined(__AVX512F__)
#include <immintrin.h>
constexpr long kLanes = 16;
#elif defined(__AVX__)
constexpr long kLanes = 8;
#else
constexpr long kLanes = 4;
#endif

typedef float Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

inline const Vector &at(const float *address) { return *reinterpret_cast<const Vector *>(address); }
inline Vector &at(float *address) { return *reinterpret_cast<Vector *>(address); }

// Only `count` lanes touch memory. The others are `rest`.
inline Vector load_first(const float *address, long count, float rest = 0) {
  if (count == kLanes) return at(address);
  Vector lanes = rest - Vector{};
#if defined(__AVX512F__)
  return _mm512_mask_loadu_ps(lanes, (1 << count) - 1, address);
#else
  for (long i = 0; i < count; i++) lanes[i] = address[i];
  return lanes;
#endif
}

inline void store_first(float *address, Vector lanes, long count) {
  if (count == kLanes) return void(at(address) = lanes);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(address, (1 << count) - 1, lanes);
#else
  for (long i = 0; i < count; i++) address[i] = lanes[i];
#endif
}

// A long sum, whose float32 part stays short.
class Sum {
 public:
  void add(Vector lanes) {
    recent_ += lanes;
    if (++count_ % 256 == 0) earlier_ = total(), recent_ = Vector{};
  }

  double total() const {
    double sum = earlier_;
    for (long i = 0; i < kLanes; i++) sum += recent_[i];
    return sum;
  }

 private:
  Vector recent_ = {};
  double earlier_ = 0;
  unsigned count_ = 0;
};

// What is done to a result on its way out: a bias for each channel, and a ReLU.
struct Finish {
  const float *bias = nullptr;
  bool relu = false;

  float bias_of(long channel) const { return bias ? bias[channel] : 0; }
  template <typename Value>
  Value clip(Value value) const { return relu ? (value < 0 ? Value{} : value) : value; }  // NaN stays NaN
};
