#include "framework/dump/unread_tensors.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "framework/core/error.hpp"
#include "framework/dump/bystanders.hpp"
#include "framework/dump/mask_tensor.hpp"
#include "framework/dump/values.hpp"
#include "framework/dump/visible_pairs.hpp"
#include "framework/numeric/rounding.hpp"

namespace attnparity {
namespace {

using Kind = Unread::Kind;

/// One unread tensor, beside the call.
class Suspect {
 public:
  Suspect(const LayerReader& reader, const std::string& name, const SavedCall& call)
      : reader_(reader), name_(name), call_(call), shape_(call.problem.shape()) {}

  std::optional<Unread> readable(const Tensor& tensor, const SettingContext& context) const {
    constexpr Index most_numbers = Index{1} << 20;
    const bool names_mask = has_word(name_, {"mask", "bias"}) && !names_another_step(name_);
    if (names_mask && is_like_mask(tensor, true)) return as_mask(tensor);
    if (changes_the_maths(name_)) {
      return unapplied_setting(reader_, name_, tensor.numel() <= most_numbers ? Numbers(tensor.values()) : Numbers(),
                               context);
    }
    if (const auto role = role_of(tensor.shape(), is_float(tensor.dtype()))) {
      if (repeats_a_result(tensor)) return std::nullopt;
      return item(Kind::result, fmt::format("has the shape of {}, and was not judged", role->noun),
                  fmt::format("Give --name {}={} to judge it", role->name, saved()));
    }
    if (names_documents()) return is_like_mask(tensor, true) ? as_mask(tensor) : std::nullopt;
    if (names_other_data(name_)) return std::nullopt;
    if (is_like_mask(tensor, false)) return as_mask(tensor);
    if (!is_like_lengths(tensor) || keeps_within_lengths(call_.problem, tensor.values(), true)) return std::nullopt;
    return item(Kind::tensor, "has the shape of the sequences' lengths, and was not applied",
                "State them with --mask EXPR, or as cu_seqlens");
  }

  std::optional<Unread> unreadable(const Unreadable& value, const SettingContext& context) const {
    if (value.has_foreign_dtype && names_a_setting(name_)) {  // As NumPy saves a string.
      throw InputError(fmt::format(
          "'{0}' is saved in a form that cannot be read; give --{0} with its value, and --ignore {0}", saved()));
    }
    if (changes_the_maths(name_)) return unapplied_setting(reader_, name_, std::nullopt, context);
    if (!value.is_tensor || names_other_data(name_)) return std::nullopt;
    const bool names_intent = has_word(name_, {"mask", "bias"});
    const bool names_result = has_word(name_, {"out", "output", "o", "lse", "grad", "dq", "dk", "dv", "ref"});
    // No call that can be judged has a tensor of another dtype, so its shape alone says little.
    if (value.has_foreign_dtype && !names_intent && !names_result) return std::nullopt;
    if (value.shape && !names_intent && !role_of(*value.shape, true)) return std::nullopt;
    return item(names_intent ? Kind::tensor : Kind::result, fmt::format("is {}, which cannot be read", value.what),
                "Save it as a plain tensor");
  }

 private:
  struct Role {
    std::string name;  ///< For --name.
    std::string_view noun;
  };

  std::string saved() const { return reader_.name_in_any_layer(name_); }

  Unread item(Kind kind, std::string reason, const std::string& how_to_read) const {
    return {kind, "", std::move(reason), fmt::format("{}, or give --ignore {}.", how_to_read, saved())};
  }

  bool names_documents() const { return has_word(name_, {"doc", "document", "documents", "segment", "seg"}); }

  /// Of those that were read, the inputs and results.
  bool any_read(const std::vector<std::string_view>& words, const std::function<bool(const Tensor&)>& holds) const {
    return std::ranges::any_of(reader_.used().tensors, [&](const std::string& other) {
      return split_name(other, words) && holds(std::get<Tensor>(reader_.dump().tensors.at(other)));
    });
  }

  bool repeats_a_result(const Tensor& tensor) const {
    const std::string word = gradient_word().value_or("out");
    return any_read({word, word == "out" ? "lse" : word},
                    [&](const Tensor& read) { return bit_identical(read, tensor); });
  }

  std::optional<std::string> gradient_word() const {
    for (const std::string input : {"q", "k", "v"}) {
      const std::string word = "d" + input;
      if (has_word(name_, {word}) || (has_word(name_, {"grad", "grads"}) && has_word(name_, {input}))) return word;
    }
    return std::nullopt;
  }

  /// A result may be saved in any order of axes, and with any of them merged. But so may other data of a model, so
  /// only the very shape of one of the call's tensors outweighs a name.
  std::optional<Role> role_of(const Dims& dims, bool is_floating) const {
    if (split_name(name_, {"dout"}) || dims.empty()) return std::nullopt;
    const bool is_own_shape =
        any_read({"q", "k", "v", "out"}, [&](const Tensor& read) { return read.shape() == dims; });
    if (names_another_step(name_) && dims.size() < 4) return std::nullopt;
    if (!is_own_shape && (!is_floating || names_other_data(name_))) return std::nullopt;
    const Index size = element_count(dims);
    const std::string backend = call_.outputs.size() > 1 ? ".NAME" : "";
    const Problem& problem = call_.problem;
    const bool fits_input = size == problem.q().numel() || size == problem.k().numel() || size == problem.v().numel();
    if (fits_input && gradient_word()) return Role{*gradient_word() + backend, "a gradient"};
    if (size == element_count(shape_.out_dims()))
      return Role{"out." + saved().substr(saved().rfind('.') + 1), "an output"};
    if (fits_input) return Role{(size == problem.q().numel() ? "dq" : "dk") + backend, "a gradient"};
    const bool fits_lse = size == element_count(shape_.lse_dims()) && (dims.size() > 1 || shape_.q_len > 1);
    return fits_lse ? std::optional(Role{"lse" + backend, "an LSE"}) : std::nullopt;
  }

  std::vector<Tensor> mask_views(const Tensor& tensor) const {
    const bool has_batch_of_q = tensor.rank() > 4 && tensor.rank() == reader_.tensor("q")->value.rank();
    if (!has_batch_of_q) return views_as_mask(tensor, shape_.mask_shape());
    Dims dims(tensor.shape().end() - 4, tensor.shape().end());
    dims[0] = element_count({tensor.shape().begin(), tensor.shape().end() - 3});
    return views_as_mask(tensor.reshaped(dims), shape_.mask_shape());
  }

  bool is_like_mask(const Tensor& tensor, bool is_named_so) const {
    if (tensor.rank() == 0 || tensor.shape().back() != shape_.kv_len || mask_views(tensor).empty()) return false;
    if (is_named_so || (is_float(tensor.dtype()) && tensor.rank() > 1)) return true;
    return every_value(mask_views(tensor).front(), [](double x) { return x == 0 || x == 1 || x == -infinity; });
  }

  /// Whichever of its values hides a key, one that is the same at every visible pair hides no more.
  bool changes_nothing(const Tensor& view) const {
    std::optional<double> first;
    const auto is_constant = [&](Index b, Index h, Index q_idx, Index kv_idx) {
      const double value = view.at({b, h, q_idx, kv_idx});
      if (!first) first = value;
      return value == *first;
    };
    const auto is_one_document = [&](Index b, Index h, Index q_idx, Index kv_idx) {
      return view.at({b, h, 0, q_idx + shape_.kv_len - shape_.q_len}) == view.at({b, h, 0, kv_idx});
    };
    const Mask& mask = call_.problem.mask();
    const bool holds_ids = names_documents() && view.stride(2) == 0 && shape_.q_len <= shape_.kv_len;
    return holds_ids ? holds_where_visible(mask, view.stride(1) != 0, is_one_document)
                     : holds_where_visible(mask, view.stride(1) != 0, is_constant);
  }

  std::optional<Unread> as_mask(const Tensor& tensor) const {
    if (std::ranges::any_of(mask_views(tensor), [&](const Tensor& view) { return changes_nothing(view); }))
      return std::nullopt;
    if (has_word(name_, {"score", "scores", "logits", "prob", "probs", "weights", "attentions"})) {
      return Unread{Kind::result, "", "has the shape of a mask, and was not judged or applied",
                    fmt::format("If it is a step of the kernel's work, give --ignore {}.", saved())};
    }
    const bool is_added = is_float(tensor.dtype()) && has_word(name_, {"bias"});
    return item(Kind::tensor, "has the shape of a mask, and was not applied",
                names_documents() ? "State what it hides with --mask EXPR"
                                  : fmt::format("Give --name {}={} to apply it", is_added ? "bias" : "mask", saved()));
  }

  /// A length for each sequence, or offsets from 0 to the number of tokens.
  bool is_like_lengths(const Tensor& tensor) const {
    if (tensor.rank() != 1 || tensor.numel() == 0 || is_float(tensor.dtype()) || tensor.dtype() == DType::boolean) {
      return false;
    }
    // An item of a list, or of an object's state, was not saved under a name of its own.
    if (name_.find_last_not_of("0123456789") == name_.rfind('.')) return false;
    const std::vector<double> values = tensor.values();
    const auto [least, most] = std::ranges::minmax(values);
    const auto is_total = [&](Index length) { return most == length || most == shape_.batch * length; };
    if (least < 0 || most == 0) return false;
    if (std::ssize(values) == shape_.batch) return most <= std::max(shape_.q_len, shape_.kv_len);
    return least == 0 && std::ranges::is_sorted(values) && most > 1 &&
           (is_total(shape_.q_len) || is_total(shape_.kv_len));
  }

  const LayerReader& reader_;
  const std::string& name_;
  const SavedCall& call_;
  Shape shape_;
};

}  // namespace

std::optional<Unread> unread_tensor(const LayerReader& reader, const std::string& name, const SavedCall& call,
                                    const SettingContext& context) {
  const Suspect suspect(reader, name, call);
  const StoredTensor& stored = reader.dump().tensors.at(name);
  const auto* tensor = std::get_if<Tensor>(&stored);
  return tensor != nullptr ? suspect.readable(*tensor, context)
                           : suspect.unreadable(std::get<Unreadable>(stored), context);
}

}  // namespace attnparity
