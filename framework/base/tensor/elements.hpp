#pragma once

#include <cstddef>
#include <span>

#include "framework/base/core/index.hpp"
#include "framework/base/numeric/dtype.hpp"

namespace attnparity::inline base {

/// Conversions between doubles and a strided run of stored elements, which need no alignment.
/// Storing a value that an integer dtype cannot hold throws InputError.
void load_elements(DType dtype, const std::byte* first, Index stride_elems, std::span<double> values);
void store_elements(DType dtype, std::byte* first, Index stride_elems, std::span<const double> values);

}  // namespace attnparity::inline base
