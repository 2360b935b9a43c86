#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "framework/base/numeric/rounding.hpp"
#include "framework/base/tensor/values.hpp"
#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/mask_tensor.hpp"
#include "framework/call/dump/sequences.hpp"
#include "framework/call/dump/suspect.hpp"
#include "framework/call/dump/visible_pairs.hpp"

namespace attnparity::inline call {
namespace {

/// The number of each token's document, if that is what the integers of `tensor` say: by its name, by rising in steps,
/// or as positions that start again.
std::optional<Tensor> document_numbers(const Suspect& suspect, const Tensor& tensor) {
  const std::string& name = suspect.name;
  if (is_float(tensor.dtype()) || tensor.dtype() == DType::boolean || tensor.rank() > 2) return std::nullopt;
  if (has_word(name, {"mask", "input", "labels"}) && !has_word(name, {"doc", "document"})) return std::nullopt;
  if (has_word(name, {"doc", "document", "documents", "segment", "seg"})) return tensor;
  std::vector<double> values = tensor.values();
  const Index length = tensor.shape().back();
  const bool are_positions = has_word(name, {"position", "positions", "pos"});
  std::vector<double> restarts(values.size());
  Index rises = 0;
  Index falls = 0;
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (i % length == 0) continue;
    rises += values[i] > values[i - 1] ? 1 : 0;
    falls += values[i] < values[i - 1] ? 1 : 0;
    // Padding has the position 0 or 1.
    restarts[i] = restarts[i - 1] + (values[i] == 0 && values[i - 1] > 1 ? 1 : 0);
  }
  if (are_positions) return Tensor::from_values(DType::i64, tensor.shape(), restarts);
  // 0 and 1 alone may be a padding mask, or BERT's token types.
  const bool rises_in_steps = falls == 0 && rises > 0 && 2 * rises < std::ssize(values) &&
                              (std::ranges::max(values) > 1 || has_word(name, {"seq", "sequence"}));
  return rises_in_steps ? std::optional(tensor) : std::nullopt;
}

bool counts_packed_tokens(const Suspect& suspect, const Tensor& tensor) {
  const Operands& stored = suspect.call.problem.stored();
  return stored.storage.cu_seqlens_q && stored.storage.cu_seqlens_k && tensor.numel() > 0 &&
         tensor.shape().back() == stored.k.size(0) && stored.k.size(0) != suspect.call.problem.shape().kv_len;
}

std::vector<Tensor> mask_views(const Suspect& suspect, const Tensor& tensor) {
  const MaskShape shape = suspect.call.problem.shape().mask_shape();
  if (counts_packed_tokens(suspect, tensor)) {
    const Resolved& call = suspect.call.problem.resolved();
    std::vector<Tensor> views = views_as_mask(tensor, shape_of_tokens(call));
    for (Tensor& view : views) view = pairs_of_sequences(shape, view, origins_in_tokens(call));
    return views;
  }
  const bool has_batch_of_q = tensor.rank() > 4 && tensor.rank() == suspect.reader.tensor("q")->value.rank();
  if (!has_batch_of_q) return views_as_mask(tensor, shape);
  Dims dims(tensor.shape().end() - 4, tensor.shape().end());
  dims[0] = element_count({tensor.shape().begin(), tensor.shape().end() - 3});
  return views_as_mask(tensor.reshaped(dims), shape);
}

/// Whichever of its values hides a key, one that is the same at every visible pair hides no more.
bool changes_nothing(const Suspect& suspect, const Tensor& view, bool numbers_documents) {
  const Problem& problem = suspect.call.problem;
  if (every_value(view, [any = view.at({})](double x) { return x == any; })) return true;
  const Shape& shape = problem.shape();
  const bool is_of_keys = view.stride(2) == 0;
  const Asking asking{.each_head = view.stride(1) != 0, .each_query = !is_of_keys || numbers_documents};
  if (is_of_keys && numbers_documents && shape.kv_len >= shape.q_len) {
    return holds_where_visible(problem.mask(), asking, [&](Index b, Index h, Index q_idx, Index kv_idx) {
      const Index own = std::max<Index>(q_idx + shape.keys(b) - shape.queries(b), 0);
      return view.at({b, h, 0, own}) == view.at({b, h, 0, kv_idx});
    });
  }
  std::optional<double> first;
  return holds_where_visible(problem.mask(), asking, [&](Index b, Index h, Index q_idx, Index kv_idx) {
    const double value = view.at({b, h, q_idx, kv_idx});
    if (!first) first = value;
    return value == *first;
  });
}

/// --name would put it in the place of a mask that is applied.
std::string how_to_apply(const Suspect& suspect, const Tensor& tensor) {
  const std::string word = is_float(tensor.dtype()) && has_word(suspect.name, {"bias"}) ? "bias" : "mask";
  if (!document_numbers(suspect, tensor) && !suspect.reader.tensor(word))
    return "To apply it, give " + suspect.flag_to_read(word);
  return word == "bias" ? "To apply it, save the sum of both as bias" : "To apply it too, state it with --mask EXPR";
}

void offsets_to_lengths(std::vector<double>& values) {
  std::adjacent_difference(values.begin(), values.end(), values.begin());
  values.erase(values.begin());
}

bool keeps_within_sequences(const Problem& problem, const std::vector<double>& lengths) {
  std::vector<double> ends(lengths.size());
  std::partial_sum(lengths.begin(), lengths.end(), ends.begin());
  const Shape& shape = problem.shape();
  if (ends.back() != shape.kv_len) return false;
  const auto sequence_of = [&](Index token) { return std::ranges::upper_bound(ends, token) - ends.begin(); };
  const bool is_square = shape.q_len == shape.kv_len;
  std::vector<Index> first_seen(shape.q_len, -1);  // Else a query's sequence is that of its first key.
  return holds_where_visible(problem.mask(), {.each_query = !is_square}, [&](Index, Index, Index q_idx, Index kv_idx) {
    if (first_seen[q_idx] < 0) first_seen[q_idx] = sequence_of(is_square ? q_idx : kv_idx);
    return first_seen[q_idx] == sequence_of(kv_idx);
  });
}

/// A length for each sequence, of a batch or of packed tokens, or offsets from 0 to the number of tokens.
bool are_like_lengths(const std::vector<double>& values, const Shape& shape) {
  const auto [least, most] = std::ranges::minmax(values);
  const auto is_total = [&](Index length) { return most == length || most == shape.batch * length; };
  if (least < 0 || most == 0) return false;
  if (std::ssize(values) == shape.batch) return most <= std::max(shape.q_len, shape.kv_len);
  if (shape.batch == 1 && least > 0) return std::reduce(values.begin(), values.end()) == shape.kv_len;
  return least == 0 && std::ranges::is_sorted(values) && most > 1 && (is_total(shape.q_len) || is_total(shape.kv_len));
}

}  // namespace

bool is_like_mask(const Suspect& suspect, const Tensor& tensor) {
  const std::string& name = suspect.name;
  if (tensor.rank() == 0) return false;
  if (tensor.shape().back() != suspect.call.problem.shape().kv_len && !counts_packed_tokens(suspect, tensor))
    return false;
  const std::vector<Tensor> views = mask_views(suspect, tensor);
  if (views.empty() || names_another_step(name)) return false;
  if (has_word(name, {"mask", "bias"}) || document_numbers(suspect, tensor)) return true;
  if (names_other_data(name)) return false;
  return (is_float(tensor.dtype()) && tensor.rank() > 1) ||
         every_value(views.front(), [](double x) { return x == 0 || x == 1 || x == -infinity; });
}

std::optional<Unread> unread_mask(const Suspect& suspect, const Tensor& tensor) {
  const std::optional<Tensor> documents = document_numbers(suspect, tensor);
  const auto is_idle = [&](const Tensor& view) { return changes_nothing(suspect, view, documents.has_value()); };
  if (std::ranges::any_of(mask_views(suspect, documents.value_or(tensor)), is_idle)) return std::nullopt;
  if (has_word(suspect.name, {"score", "scores", "logits", "prob", "probs", "weights", "attentions"})) {
    return suspect.item(Unread::Kind::result, "has the shape of a mask, and was neither judged nor applied", "");
  }
  return suspect.item(Unread::Kind::tensor, "has the shape of a mask, and was not applied",
                      how_to_apply(suspect, tensor));
}

std::optional<Unread> unread_lengths(const Suspect& suspect, const Tensor& tensor) {
  const Problem& problem = suspect.call.problem;
  const bool holds_integers = !is_float(tensor.dtype()) && tensor.dtype() != DType::boolean;
  if (tensor.rank() != 1 || tensor.numel() == 0 || !holds_integers || names_other_data(suspect.name))
    return std::nullopt;
  if (is_of_queries(problem.shape(), tensor.values())) return std::nullopt;
  if (!are_like_lengths(tensor.values(), problem.shape()) || keeps_within_lengths(problem, tensor.values()))
    return std::nullopt;
  return suspect.item(Unread::Kind::tensor, "has the shape of the sequences' lengths, and was not applied",
                      "To apply them, state them with --mask EXPR");
}

bool is_of_queries(const Shape& shape, std::vector<double> values) {
  if (!shape.lengths) return false;
  if (std::ssize(values) == shape.batch + 1 && values[0] == 0) offsets_to_lengths(values);
  return std::ranges::equal(values, shape.lengths->queries);
}

bool keeps_within_lengths(const Problem& problem, std::vector<double> lengths) {
  const Shape& shape = problem.shape();
  if (lengths.size() > 1 && std::ssize(lengths) != shape.batch && lengths[0] == 0 && std::ranges::is_sorted(lengths))
    offsets_to_lengths(lengths);
  if (lengths.size() == 1) lengths.resize(shape.batch, lengths[0]);
  if (std::ssize(lengths) != shape.batch) return shape.batch == 1 && keeps_within_sequences(problem, lengths);
  if (std::ranges::min(lengths) >= shape.kv_len) return true;
  // Padding lies after the keys in use, or before them.
  return std::ranges::any_of(std::array{true, false}, [&](bool after) {
    return holds_where_visible(problem.mask(), {}, [&](Index b, Index, Index, Index kv_idx) {
      return (after ? kv_idx : shape.kv_len - 1 - kv_idx) < lengths[b];
    });
  });
}

}  // namespace attnparity::inline call
