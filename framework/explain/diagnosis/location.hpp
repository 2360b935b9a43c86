#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/explain/diagnosis/symptoms.hpp"

namespace attnparity::inline explain {

/// `positions` may have any order, and repeat.
Ranges ranges_of(std::vector<Index> positions);

/// The smallest period with which `positions`, sorted and below `length`, repeat at least three times.
std::optional<Index> period_of(const std::vector<Index>& positions, Index length);

/// "batch 0; heads 2-3; rows 128-144". `rows` is not empty.
std::string describe_rows(const std::vector<Index>& rows, const Shape& shape);

/// Those that are no padding.
inline Index real_rows(const Expectation& expectation) {
  return std::ranges::count(expectation.rows, false, &RowExpectation::left_out);
}

/// The rows that see no key, and hold NaN or infinity.
std::vector<Index> spoilt_empty_rows(const Evidence& evidence);

/// Sets the `where` of a tensor's result, and returns sentences that say the same, and what shape the error has.
std::string locate(Result& result, const Evidence& evidence, const Symptoms& symptoms);

/// Says that no cause was found, and then `place`, where the error lies.
void remark_unexplained(Result& result, std::string place);

}  // namespace attnparity::inline explain
