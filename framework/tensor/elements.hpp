#pragma once

#include <cstddef>
#include <span>

#include "framework/core/index.hpp"
#include "framework/numeric/dtype.hpp"

namespace attnparity {

/// Conversions between doubles and a strided run of stored elements, which need no alignment.
/// Storing a value that an integer dtype cannot hold throws InputError.
void load_elements(DType dtype, const std::byte* first, Index stride_elems, std::span<double> values);
void store_elements(DType dtype, std::byte* first, Index stride_elems, std::span<const double> values);

}  // namespace attnparity
