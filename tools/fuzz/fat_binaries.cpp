// A libFuzzer target: any bytes are read as a fat binary.

#include <cstdint>

#include "backends/cudart/fat_binary.hpp"
#include "framework/base/core/error.hpp"
#include "framework/call/backend/backend.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    attnparity::cudart::ptx_for_sm80({reinterpret_cast<const char*>(data), size});
  } catch (const attnparity::InputError&) {   // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  } catch (const attnparity::Unsupported&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
