#pragma once

#include <vector>

#include "framework/explain/diagnosis/misfit.hpp"

namespace attnparity::inline explain {

/// The rows on which a cause is confirmed: wrong and right ones, of many heads.
std::vector<WeighedRow> read_sample(const Failure& failure, const Symptoms& symptoms, CallReader& reader);

/// The few of `rows` on which a guess is tried first, the worst first. A `faint` error takes more of them to see.
std::vector<const WeighedRow*> choose_screen(const std::vector<WeighedRow>& rows, bool faint);

}  // namespace attnparity::inline explain
