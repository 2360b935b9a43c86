#pragma once

#include <optional>
#include <vector>

#include "framework/explain/diagnosis/symptoms.hpp"

namespace attnparity::inline explain {

/// NaN or infinity in rows that see no key. It says nothing of the other rows.
std::optional<Cause> empty_row_cause(const Failure& failure);

/// Whether the judge fails nothing once the rows that see no key, and `excused`, are set aside.
bool rest_is_noise(const Failure& failure, const std::vector<Index>& excused);

/// Causes that leave rows with NaN or one constant, if all other rows are noise.
std::vector<Cause> blank_row_causes(const Failure& failure, const Symptoms& symptoms);

/// A fault of the LSE alone: its base, or its sink.
std::optional<Cause> lse_cause(const Failure& failure);

}  // namespace attnparity::inline explain
