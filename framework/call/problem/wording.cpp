#include "framework/call/problem/wording.hpp"

#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <vector>

#include "framework/base/core/words.hpp"

namespace attnparity::inline call {
namespace {

/// The sizes of one axis, which are written "8/2", or "8" if they are equal.
struct SizePair {
  Index first;
  Index second;
};

std::optional<SizePair> parse_size_pair(const std::string& text) {
  std::vector<Index> sizes;
  for (const std::string& part : split(text, '/')) {
    const char* const end = part.data() + part.size();
    const auto [stop, error] = std::from_chars(part.data(), end, sizes.emplace_back());
    if (error != std::errc() || stop != end) return std::nullopt;
  }
  if (sizes.empty() || sizes.size() > 2) return std::nullopt;
  return SizePair{sizes.front(), sizes.back()};
}

}  // namespace

std::string problem_in_words(const std::string& described) {
  if (const std::size_t comma = described.find(','); comma != std::string::npos) {
    return problem_in_words(described.substr(0, comma)) + described.substr(comma);
  }
  const std::vector<std::string> words = split(described, ' ');
  if (words.size() != 2) return described;
  std::vector<SizePair> axes;
  for (const std::string& axis : split(words[1], 'x')) {
    const std::optional<SizePair> sizes = parse_size_pair(axis);
    if (!sizes) return described;
    axes.push_back(*sizes);
  }
  if (axes.size() != 4) return described;
  const auto [q_heads, kv_heads] = axes[1];
  const auto [q_len, kv_len] = axes[2];
  const auto [head_dim, value_dim] = axes[3];
  return fmt::format("{}, batch {}, {}{}, {} {}, {}, head dim {}{}", words[0], axes[0].first, counted(q_heads, "head"),
                     kv_heads == q_heads ? "" : " on " + counted(kv_heads, "KV head"), with_commas(q_len),
                     q_len == 1 ? "query" : "queries", counted(kv_len, "key"), head_dim,
                     value_dim == head_dim ? "" : fmt::format(", value dim {}", value_dim));
}

}  // namespace attnparity::inline call
