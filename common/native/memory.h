// Scratch memory, and the size of its pages.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <vector>

// With small pages each channel of a map costs a walk of the page table, and a step a tenth more time.
// The advice counts for memory that has not been touched yet.
inline void prefer_huge_pages(const void *data, long floats) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kPage = 2 << 20;
  uintptr_t start = reinterpret_cast<uintptr_t>(data), end = (start + 4 * floats + kPage - 1) / kPage * kPage;
  start = start / kPage * kPage;
  if (floats >= 64 * 1024) madvise(reinterpret_cast<void *>(start), end - start, MADV_HUGEPAGE);
#endif
}

// Memory that a thread keeps between calls, on a cache line's boundary. Each `slot` is another.
template <int slot>
float *scratch(long floats) {
  thread_local std::vector<float> kept;
  if (long(kept.size()) < floats + 16) kept = std::vector<float>(floats + 16);
  return kept.data() + (-reinterpret_cast<uintptr_t>(kept.data()) % 64) / 4;
}
