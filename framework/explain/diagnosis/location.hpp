#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/explain/diagnosis/symptoms.hpp"

namespace attnparity::inline explain {

/// The smallest period with which `positions`, sorted and below `length`, repeat at least three times.
std::optional<Index> period_of(const std::vector<Index>& positions, Index length);

/// "batch 0, heads 2-3, rows 128-144". `rows` is not empty.
std::string describe_rows(const std::vector<Index>& rows, const Shape& shape);

/// Sentences that say where the error lies, and what shape it has. The first follows "The error is unexplained."
std::vector<std::string> locate(const Failure& failure, const Symptoms& symptoms);

/// Says that no cause was found, and then `place`, where the error lies.
void remark_unexplained(Result& result, std::string place);

}  // namespace attnparity::inline explain
