#include "framework/call/problem/wording.hpp"

#include <fmt/format.h>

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
  const std::vector<std::string> parts = split(text, '/');
  const auto first = to_number<Index>(parts.front());
  const auto second = to_number<Index>(parts.back());
  if (parts.size() > 2 || !first || !second) return std::nullopt;
  return SizePair{*first, *second};
}

}  // namespace

std::string problem_in_words(std::string_view dtype, const Shape& shape) {
  return fmt::format("{}, batch {}, {}{}, {} {}, {}, head dim {}{}", dtype, shape.batch, counted(shape.q_heads, "head"),
                     shape.kv_heads == shape.q_heads ? "" : " on " + counted(shape.kv_heads, "KV head"),
                     with_commas(shape.q_len), shape.q_len == 1 ? "query" : "queries", counted(shape.kv_len, "key"),
                     shape.head_dim,
                     shape.value_dim == shape.head_dim ? "" : fmt::format(", value dim {}", shape.value_dim));
}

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
  return problem_in_words(words[0], {axes[0].first, axes[1].first, axes[1].second, axes[2].first, axes[2].second,
                                     axes[3].first, axes[3].second});
}

}  // namespace attnparity::inline call
