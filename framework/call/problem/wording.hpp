#pragma once

#include <string>

namespace attnparity::inline call {

/// Problem::describe(), which reports keep as it is, for people: "bf16 1x8/2x4/300x64" is "bf16, batch 1, 8 heads on
/// 2 KV heads, 4 queries, 300 keys, head dim 64". Text of any other form is returned as it is.
std::string problem_in_words(const std::string& described);

}  // namespace attnparity::inline call
