#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "framework/call/dump/bystanders.hpp"
#include "framework/call/dump/libraries.hpp"
#include "framework/call/dump/result_names.hpp"
#include "framework/call/dump/suspect.hpp"
#include "framework/call/score/fields.hpp"

namespace attnparity::inline call {
namespace {

/// Among the tensors that were read under one of our `words`.
bool any_read(const Suspect& suspect, const std::vector<std::string_view>& words,
              const std::function<bool(const Tensor&)>& holds) {
  return std::ranges::any_of(suspect.reader.used().tensors, [&](const std::string& other) {
    return split_name(other, words) && holds(std::get<Tensor>(suspect.reader.dump().tensors.at(other)));
  });
}

bool names_an_input(const std::string& name) {
  return has_word(name, {"q", "k", "v", "query", "key", "keys", "value", "values", "kv", "cache", "past"});
}

/// They agree in their heads and head dim, or differ in one axis: in its size, or in its being there at all.
bool are_akin(const Dims& a, const Dims& b) {
  if (a.size() > b.size()) return are_akin(b, a);
  if (a.size() < b.size()) {
    const auto [in_a, in_b] = std::ranges::mismatch(a, b);
    return a.size() >= 3 && in_a != a.end() && std::equal(in_a, a.end(), in_b + 1, b.end());
  }
  if (a.size() < 4 || a == b) return false;
  return (a[1] == b[1] && a.back() == b.back()) ||
         std::inner_product(a.begin(), a.end(), b.begin(), 0, std::plus{}, std::not_equal_to{}) == 1;
}

/// Our word for the result that has so many elements, in any order of axes and with any of them merged.
std::optional<std::string> word_by_size(const Suspect& suspect, const Dims& dims) {
  const Problem& problem = suspect.call.problem;
  const Index size = element_count(dims);
  const Operands& stored = problem.stored();
  std::vector<std::pair<std::string, const Tensor*>> inputs{{"q", &stored.q}};
  if (!stored.storage.block_table) inputs.insert(inputs.end(), {{"k", &stored.k}, {"v", &stored.v}});
  for (const auto& [input, tensor] : inputs) {
    const bool is_named = has_word(suspect.name, {"d" + input, "g" + input}) ||
                          (has_word(suspect.name, {"grad", "grads"}) && has_word(suspect.name, {input}));
    if (is_named && size == tensor->numel()) return "d" + input;
  }
  if (size == element_count(stored_dims(problem, Role::out))) return "out";
  for (const auto& [input, tensor] : inputs) {
    if (size == tensor->numel()) return "d" + input;
  }
  const bool fits_lse =
      size == element_count(stored_dims(problem, Role::lse)) && (dims.size() > 1 || problem.shape().q_len > 1);
  return fits_lse ? std::optional("lse") : std::nullopt;
}

/// It must not take the place of a tensor that is being judged, nor go to another backend's output.
std::string how_to_judge(const Suspect& suspect, const std::string& word) {
  if (word == "lse" && suspect.call.problem.terms().alibi_slopes && library_of(suspect.reader) == Library::flash_attn)
    return "FlashAttention shifts it under causal ALiBi. If this one is not shifted, give " +
           suspect.flag_to_read(word);
  if (split_result_name(suspect.name))
    return "To judge it, save it under the prefix of its call and the name of its backend";
  const std::string own = last_part(suspect.name);
  const auto parts = split_at_underscore(own);
  const std::string suffix = parts && parts->word == word ? parts->suffix : '.' + own;
  if (word == "out") return "If it is one, give " + suspect.flag_to_read(word + suffix);
  const auto& tensors = suspect.reader.dump().tensors;
  const std::string& prefix = suspect.reader.layer().prefix;
  const bool has_own_output = std::ranges::any_of(tensors, [&](const auto& entry) {
    const auto other = split_at_underscore(entry.first);
    return other && other->prefix == prefix && other->word == "out" && other->suffix == suffix;
  });
  if (suspect.call.outputs.size() == 1 && !has_own_output && !any_read(suspect, {word}, [](auto&) { return true; })) {
    return "If it is one, give " + suspect.flag_to_read(word);
  }
  return fmt::format("If it is one, give {} beside an out{}", suspect.flag_to_read(word + suffix), suffix);
}

}  // namespace

std::optional<Unread> unread_parameter_gradient(const Suspect& suspect, const Tensor& tensor) {
  const std::string& name = suspect.name;
  if (!is_float(tensor.dtype()) || names_other_data(name) || !suspect.reader.tensor("dout")) return std::nullopt;
  const bool is_named = has_word(name, {"grad", "grads", "gradient", "gradients"}) || name[name.rfind('.') + 1] == 'd';
  for (const auto& [own, parameter] : parameters_of(suspect.call.problem.terms())) {
    const Tensor stored = parameter.unbroadcast();
    if (stored.numel() != tensor.numel() || (tensor.numel() == 1 && !is_named)) continue;
    if (stored.values() == tensor.values()) return std::nullopt;
    if (any_read(suspect, {"d" + own}, [&](const Tensor& read) { return bit_identical(read, tensor); }))
      return std::nullopt;
    return suspect.item(Unread::Kind::result,
                        fmt::format("has the size of the gradient of {}, and was not judged", own),
                        "If it is that, give " + suspect.flag_to_read("d" + own));
  }
  return std::nullopt;
}

bool is_like_result(const Suspect& suspect, const Dims& dims, bool is_floating) {
  const std::string& name = suspect.name;
  if (dims.empty()) return false;
  if (is_floating && names_a_result(name)) return true;
  const bool feeds_projection =
      has_word(name, {"proj"}) && has_word(name, {"pre", "before", "input"}) && !names_an_input(name);
  const bool is_of_attention = feeds_projection || (names_a_variant(name) && !names_another_step(name));
  if (is_floating && is_of_attention && word_by_size(suspect, dims) == "out") return true;
  // Other data of a model may have as many elements. Only the very shape of the call's own outweighs a name.
  if (any_read(suspect, {"q", "k", "v", "out"}, [&](const Tensor& read) { return read.shape() == dims; })) {
    return !(names_another_step(name) && names_an_input(name)) && !has_word(name, {"cache", "past"});
  }
  return is_floating && !names_other_data(name) && !has_word(name, {"cache", "past"}) && word_by_size(suspect, dims);
}

bool is_like_another_output(const Suspect& suspect, const Dims& dims) {
  return !names_other_data(suspect.name) && !names_an_input(suspect.name) &&
         any_read(suspect, {"q", "k", "v", "out"}, [&](const Tensor& read) { return are_akin(dims, read.shape()); });
}

std::optional<Unread> unread_result(const Suspect& suspect, const Tensor& tensor) {
  const auto word = word_by_size(suspect, tensor.shape());
  if (!word) {
    return suspect.item(Unread::Kind::result,
                        fmt::format("looks like a result, but its shape {} fits no call", format_dims(tensor.shape())),
                        "If it is one, save it in the shape of its call, with a prefix for each call");
  }
  if (any_read(suspect, {*word}, [&](const Tensor& read) { return bit_identical(read, tensor); })) return std::nullopt;
  const auto has_same_values = [&](const Tensor& read) {
    return read.shape() == tensor.shape() && read.values() == tensor.values();
  };
  for (const std::string_view input : {"q", "k", "v"}) {  // Such as q_fp32.
    if (has_word(suspect.name, {input}) && !names_a_result(suspect.name) && any_read(suspect, {input}, has_same_values))
      return std::nullopt;
  }
  const char* noun = word == "out" ? "an output" : word == "lse" ? "an LSE" : "a gradient";
  return suspect.item(Unread::Kind::result, fmt::format("has the shape of {}, and was not judged", noun),
                      how_to_judge(suspect, *word));
}

}  // namespace attnparity::inline call
