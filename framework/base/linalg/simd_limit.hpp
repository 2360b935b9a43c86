#pragma once

namespace attnparity::inline base {

/// For benchmarks: the matrix products and Highway's other loops use no more than AVX2, or again all. The loops that
/// the compiler vectorises are chosen when the program starts, and stay as they are.
void hold_to_avx2(bool is_held);

}  // namespace attnparity::inline base
