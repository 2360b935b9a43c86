#pragma once

#include <optional>

#include "framework/call/problem/shape.hpp"

namespace attnparity {

/// Each kind but the first has shuffled pages, NaN in those not in use, and large values in unused slots.
enum class Pages {
  ordered,
  shuffled,
  shared,  ///< Sequences begin with the same pages, as after a common prompt.
  nan,     ///< The unused slots of pages in use hold NaN too, and unused entries of the table lead to it.
  far,     ///< Every other page lies more than 2^31 elements into the pool.
};

/// How a scenario's inputs are stored.
struct StoragePlan {
  bool is_packed = false;
  Index page_size = 0;  ///< 0 for no pages.
  Pages pages = Pages::shuffled;
  std::optional<DType> cache_dtype = {};  ///< Of K and V.
  bool quantises_q = false;               ///< To the same dtype.
  bool has_one_descale = false;           ///< For each operand, where it would have one for each sequence and KV head.

  bool operator==(const StoragePlan&) const = default;
};

class Settings;
/// Also gives `shape` its lengths, if it has any.
StoragePlan read_storage_plan(Settings& settings, Shape& shape, std::uint64_t seed);

}  // namespace attnparity
