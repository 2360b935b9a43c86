// A libFuzzer target: any bytes are read as PTX, and each kernel of theirs is run for a moment.

#include "tools/fuzz/ptx.hpp"

#include <cstdint>

#include "framework/base/core/parallel.hpp"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most_size);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most_size, unsigned seed) {
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, most_size);
  return attnparity::fuzz::with_other_token({data, size}, attnparity::Random(seed)).copy(data, most_size);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  attnparity::set_thread_count(1);
  attnparity::fuzz::run_ptx({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
