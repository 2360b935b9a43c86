#include "framework/call/dump/saved_mask.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/tensor/values.hpp"
#include "framework/call/dump/call_tensors.hpp"
#include "framework/call/dump/mask_tensor.hpp"
#include "framework/call/dump/sequences.hpp"
#include "framework/call/dump/upcast.hpp"
#include "framework/call/expression/compile.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/mask/expression.hpp"
#include "framework/call/mask/presets.hpp"

namespace attnparity::inline call {
namespace {

/// Format 1 lays masks and biases over all the tokens of a packed call, as over a batch of 1.
bool counts_tokens(const LayerReader& reader, const CallSettings& settings, const Resolved& call) {
  const Storage& storage = call.operands.storage;
  if (reader.dump().is_format_2 || settings.score_mod || !storage.cu_seqlens_q || !storage.cu_seqlens_k) return false;
  return call.operands.k.size(0) > 0 && std::ranges::all_of(std::array{"mask", "bias"}, [&](const char* name) {
           const Tensor* tensor = settings.mask ? nullptr : reader.peek(name);
           const Index keys = tensor == nullptr || tensor->rank() == 0 ? 1 : tensor->shape().back();
           return keys == 1 || keys == call.operands.k.size(0);
         });
}

class MaskReader {
 public:
  MaskReader(const LayerReader& reader, const CallSettings& settings, const Resolved& call,
             std::set<std::string> in_score_mod)
      : reader_(reader),
        settings_(settings),
        call_(call),
        counts_tokens_(counts_tokens(reader, settings, call)),
        shape_(counts_tokens_ ? shape_of_tokens(call) : call.shape.mask_shape()),
        in_score_mod_(in_score_mod),
        in_expression_(std::move(in_score_mod)) {}

  SavedMask read() && {
    if (const auto bias = reader_.tensor("bias"); bias && !in_score_mod_.contains(bias->name))
      add_bias(with_batch_of_q(reader_, *bias, 3));
    add_band();
    if (settings_.mask) add_expression(*settings_.mask);
    if (const auto stored = unexplained("mask")) {
      NamedTensor mask = with_batch_of_q(reader_, *stored, 3);
      mask.value = with_mask_axes(mask, shape_, settings_.mask_axes, saved_.doubts);
      add_tensor(mask);
    }
    if (unexplained("key_padding_mask")) {
      throw InputError(
          "a padding mask is ambiguous: true hides a key in torch.nn.MultiheadAttention, and shows it elsewhere. Give "
          "--mask 'key_padding_mask[b, kv_idx] == 0' for the first, or --mask 'key_padding_mask[b, kv_idx] != 0'");
    }
    if (counts_tokens_ && saved_.bias && saved_.bias->broadcasts_to(shape_.dims())) {
      saved_.bias = pairs_of_sequences(call_.shape.mask_shape(), saved_.bias->broadcast_to(shape_.dims()),
                                       origins_in_tokens(call_));
    }
    return std::move(saved_);
  }

 private:
  void add_by_sequence(const std::optional<Mask>& part, std::string description) {
    if (part) saved_.mask = saved_.mask ? intersect(*saved_.mask, *part) : *part;
    saved_.parts.push_back(std::move(description));
  }

  void add(std::optional<Mask> part, const std::string& description) {
    if (part && counts_tokens_) part = mask_of_sequences(call_.shape.mask_shape(), *part, origins_in_tokens(call_));
    add_by_sequence(part, counts_tokens_ ? description + " over all packed tokens" : description);
  }

  void add_band() {
    const MaskShape shape = call_.shape.mask_shape();
    std::optional<Alignment> causal = settings_.causal;
    if (settings_.causal_without_alignment) {
      if (shape.diagonals_differ()) {
        throw InputError(
            "causal is true, which is ambiguous where Lq and Lk differ: give --causal top-left for PyTorch's meaning, "
            "or --causal bottom-right for FlashAttention's");
      }
      causal = Alignment::top_left;
    }
    const Alignment alignment = settings_.alignment.value_or(causal.value_or(Alignment::top_left));
    if (const auto mask = band_mask(shape, false, settings_.window.value_or(Window{}), alignment))
      add_by_sequence(mask, mask->rule().describe());
    if (causal) add_by_sequence(causal_mask(shape, *causal), fmt::format("causal ({})", alignment_name(*causal)));
  }

  /// Over all packed tokens, a preset has one diagonal and one prefix.
  void require_no_preset_of_sequences(const std::string& source) const {
    const MaskShape shape = call_.shape.mask_shape();
    for (const std::string& word : expression::presets_in(source)) {
      if (shape.batch == 1 || !(shape.diagonals_differ() || word.starts_with("prefix_lm"))) continue;
      throw InputError(fmt::format(
          "'{}' would lie over all packed tokens, and each sequence has its own: give --causal or --window, or save "
          "the dump with the format attnparity.dump/2",
          word));
    }
  }

  void add_expression(const std::string& source) {
    if (counts_tokens_) require_no_preset_of_sequences(source);
    for (const std::string& name : expression::tensor_names(expression::Purpose::mask, source)) {
      if (const auto tensor = reader_.tensor(name)) in_expression_.insert(tensor->name);
    }
    // It is offered every tensor, so that its error for a misspelt name can suggest the right one.
    const Mask mask = expression_mask(shape_, source, reader_.undotted_tensors());
    add(mask, fmt::format("`{}`", mask.rule().describe()));
  }

  /// An expression that reads a tensor says what it means: `~mask[q_idx, kv_idx]`, `mask[b, kv_idx] == 1`.
  std::optional<NamedTensor> unexplained(const std::string& name) const {
    const auto tensor = reader_.tensor(name);
    return tensor && !in_expression_.contains(tensor->name) ? tensor : std::nullopt;
  }

  const Tensor& broadcastable(const NamedTensor& tensor) const {
    broadcast_to_pairs(tensor.name, tensor.value, shape_);
    return tensor.value;
  }

  void add_bias(const NamedTensor& bias) {
    if (bias.value.rank() == 0 && bias.value.dtype() == DType::boolean) return;  // The switch of a projection.
    if (holds_zeros_and_ones(broadcastable(bias)) && swaps(bias, "bias", "mask")) {
      add_zeros_and_ones(bias);
    } else {
      saved_.bias = additive(bias.value);
    }
  }

  void add_tensor(const NamedTensor& mask) {
    const Tensor& tensor = broadcastable(mask);
    if (tensor.dtype() == DType::boolean) {
      add(mask_from_tensor(shape_, tensor), "the boolean tensor 'mask'");
    } else if (!is_float(tensor.dtype())) {
      add_zeros_and_ones(mask);
    } else if (!holds_zeros_and_ones(tensor) || swaps(mask, "mask", "bias")) {
      add_additive(mask.name, additive(tensor));
    } else {
      add_zeros_and_ones(mask);
      saved_.doubts.notes.emplace_back(
          "the mask is floating-point and holds only 0 and 1, and 1 was read as visible. If the kernel adds it to the "
          "scores, as PyTorch's SDPA does, give --name bias=NAME with the mask's name");
    }
  }

  /// Whether floating-point 0 and 1, saved as `own`, are to be read as `other`. Only the user's --name settles it.
  bool swaps(const NamedTensor& tensor, std::string_view own, std::string_view other) {
    if (reader_.dump().chosen.contains(tensor.name)) return false;
    const std::string saved = reader_.name_in_any_layer(tensor.name);
    saved_.doubts.choices.push_back({fmt::format("--name {}={}", own, saved),
                                     {{fmt::format("--name {}={}", other, saved),
                                       [](CallSettings& settings) { settings.swaps_zeros_and_ones = true; }}}});
    return settings_.swaps_zeros_and_ones;
  }

  void add_zeros_and_ones(const NamedTensor& mask) {
    const Tensor visible = with_each_value(mask.value, DType::boolean, [&](double x) {
      if (x == 0 || x == 1) return x;
      throw InputError(fmt::format("{} is {} and must hold only 0 and 1, got {}: say what it means with --mask EXPR",
                                   mask.name, dtype_name(mask.value.dtype()), x));
    });
    add(mask_from_tensor(shape_, visible), "the 0/1 tensor 'mask', 1 = visible");
  }

  void add_additive(const std::string& name, const Tensor& mask) {
    if (only_hides(mask)) {
      add(mask_from_additive(shape_, mask), "the additive tensor 'mask'");
      return;
    }
    if (saved_.bias) {
      throw InputError(fmt::format(
          "{} holds values other than 0, -inf and its dtype's minimum, and there is a bias too: save their sum as bias",
          name));
    }
    saved_.bias = mask;  // Problem hides the keys that a bias hides.
    add(std::nullopt, "the tensor 'mask', added to the scores");
  }

  /// A term that was upcast for saving goes back to its dtype, whose minimum hides a key.
  Tensor additive(Tensor term) const {
    if (!is_float(term.dtype())) return term;
    for (const DType dtype : {call_.operands.dtype, DType::fp32}) {
      if (size_bytes(dtype) < size_bytes(term.dtype())) term = converted_if_exact(term, dtype);
    }
    return settings_.masked_at ? masked_at(term, *settings_.masked_at) : term;
  }

  const LayerReader& reader_;
  const CallSettings& settings_;
  const Resolved& call_;
  bool counts_tokens_;
  MaskShape shape_;  ///< Of the masks and the bias as they were saved.
  std::set<std::string> in_score_mod_;
  std::set<std::string> in_expression_;  ///< Full names.
  SavedMask saved_;
};

}  // namespace

SavedMask read_mask(const LayerReader& reader, const CallSettings& settings, const Resolved& call,
                    const std::set<std::string>& in_score_mod) {
  return MaskReader(reader, settings, call, in_score_mod).read();
}

}  // namespace attnparity::inline call
