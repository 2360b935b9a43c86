#pragma once

#include <string>
#include <string_view>

#include "framework/call/problem/shape.hpp"

namespace attnparity::inline call {

/// "bf16, batch 1, 8 heads on 2 KV heads, 4 queries, 300 keys, head dim 64".
std::string problem_in_words(std::string_view dtype, const Shape& shape);

/// The same from Problem::describe(), which reports keep as it is: "bf16 1x8/2x4/300x64". Text of any other form is
/// returned as it is.
std::string problem_in_words(const std::string& described);

}  // namespace attnparity::inline call
