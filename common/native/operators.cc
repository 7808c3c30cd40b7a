// What MindSpore calls, as "aot" custom operators in float32. See README.md.

#include <cstring>

#include "convolution.h"
#include "pooling.h"

namespace {

// The inputs and then the output. A convolution's first input is as long as its stride.
struct Arguments {
  int count;
  void **data;
  int64_t **shapes;

  Maps operator[](int index) const { return {data[index], shapes[index]}; }
  Maps result() const { return (*this)[count - 1]; }
  long stride() const { return shapes[0][0]; }
};

int convolve(Arguments given) {  // input, weights
  Maps weights = given[2];
  if (given[1].channels != weights.channels) return 1;
  Convolution conv(given[1], given.result(), weights, given.stride());
  long taps = conv.taps.size();
  apply(conv.grid, conv.phases, conv.taps, conv.output, weights.data, weights.channels * taps, taps);
  return 0;
}

int input_gradient(Arguments given) {  // the output's gradient, weights
  if (given[1].channels != given[2].batch) return 1;
  spread({given.result(), given[1], given[2], given.stride()}, given[2].data);
  return 0;
}

int weight_gradient(Arguments given) {  // input, the output's gradient
  sum_products({given[1], given[2], given.result(), given.stride()}, given.result().data);
  return 0;
}

int pool(Arguments given) {  // input
  max_pool(given[0], given.result());
  return 0;
}

int pool_gradient(Arguments given) {  // the output's gradient, input
  max_pool_gradient(given[1], given[0], given.result());
  return 0;
}

}  // namespace

// Any status but 0 is an error.
#define OPERATOR(name, function)                                                                                \
  extern "C" int name(int count, void **data, int *, int64_t **shapes, const char **types, void *, void *) {    \
    bool float32 = std::all_of(types, types + count, [](auto type) { return !std::strcmp(type, "float32"); });  \
    return float32 && shapes[1][0] > 0 ? function({count, data, shapes}) : 1;                                   \
  }

OPERATOR(Convolve, convolve)
OPERATOR(Transposed, input_gradient)
OPERATOR(InputGradient, input_gradient)
OPERATOR(WeightGradient, weight_gradient)
OPERATOR(Pool, pool)
OPERATOR(PoolGradient, pool_gradient)

extern "C" void UseThreads(int count) { Threads::shared().grow_to(count); }
