#include "scenarios/mask_settings.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "framework/base/core/error.hpp"
#include "framework/call/mask/expression.hpp"
#include "framework/call/mask/integers.hpp"
#include "framework/call/mask/presets.hpp"

namespace attnparity {
namespace {

constexpr Index max_span = Index{1} << 30;

/// count + 1 positions from 0 to `length`, which cut it into runs of 0.5 to 1.5 shares. Runs may be empty.
std::vector<Index> cuts(Index length, Index count, const Random& random) {
  std::vector<double> shares{0};
  for (Index i = 0; i < count; ++i) shares.push_back(shares.back() + 0.5 + random.uniform(i));
  std::vector<Index> positions(shares.size());
  std::ranges::transform(shares, positions.begin(),
                         [&](double share) { return std::llround(share / shares.back() * length); });
  return positions;
}

struct PackedTokens {
  Tensor id;        ///< [batch, length]: which packed sequence a token belongs to.
  Tensor modality;  ///< [batch, length]: each sequence is text (0), an image (1), and text again.
};

PackedTokens packed_tokens(Index batch, Index length, Index sequences, const Random& random) {
  PackedTokens tokens{Tensor::zeros(DType::i64, {batch, length}), Tensor::zeros(DType::i64, {batch, length})};
  for (Index b = 0; b < batch; ++b) {
    const std::vector<Index> starts = cuts(length, sequences, random.stream(b));
    for (Index id = 0; id < sequences; ++id) {
      const Index size = starts[id + 1] - starts[id];
      const std::vector<Index> parts = cuts(size, 3, random.stream(b).stream(id));
      for (Index i = 0; i < size; ++i) {
        tokens.id.set({b, starts[id] + i}, id);
        tokens.modality.set({b, starts[id] + i}, parts[1] <= i && i < parts[2] ? 1 : 0);
      }
    }
  }
  return tokens;
}

/// Each method reads the keys of one kind of mask, and returns the step that builds it.
class MaskReader {
 public:
  using Build = std::function<Mask()>;

  MaskReader(Settings& settings, const MaskShape& shape, DType dtype, const Random& random)
      : settings_(settings), shape_(shape), dtype_(dtype), random_(random) {}

  /// Set by the step that builds the mask.
  const std::optional<Tensor>& bias() const { return bias_; }

  Build causal() {
    return [this, diagonal = alignment()] { return causal_mask(shape_, diagonal); };
  }

  Build sliding_window() {
    const Index window = settings_.integer("window", 1, max_span).value_or(ceil_div(shape_.kv_len, 4));
    const Index after = settings_.integer("after", 0, max_span).value_or(0);
    return [=, this, diagonal = alignment()] { return window_mask(shape_, window - 1, after, diagonal); };
  }

  Build prefix_lm() {
    const Index prefix_len = settings_.integer("prefix_len", 0, max_span).value_or(shape_.kv_len / 4);
    return [=, this] { return prefix_lm_mask(shape_, prefix_len); };
  }

  Build documents() {
    const Tensor id = tokens("documents").id;
    return causal_if(true, [=, this] { return document_mask(shape_, id); });
  }

  Build padding() {
    const auto side = settings_.choice<Side>("side", {{"left", Side::left}, {"right", Side::right}});
    return causal_if(
        false, [=, this, valid = valid_keys()] { return padding_mask(shape_, valid, side.value_or(Side::right)); });
  }

  Build mixed_modality() {
    return [this, samples = tokens("samples")] { return mixed_modality_mask(shape_, samples.id, samples.modality); };
  }

  Build top_k() {
    const Index k = settings_.integer("k", 1, max_span).value_or(ceil_div(shape_.kv_len, 4));
    const bool causal = settings_.flag("causal").value_or(true);
    const bool added = settings_.flag("add_to_scores").value_or(false);
    return [=, this] {
      Tensor values = Tensor::zeros(DType::fp64, {shape_.batch, shape_.heads, shape_.kv_len});
      for (Index i = 0, count = values.numel(); i < count; ++i) values.data<double>()[i] = random_.normal(i);
      if (added) {
        values = values.to(dtype_);
        bias_ = values.unsqueezed(2);
      }
      return top_k_mask(causal ? causal_mask(shape_, Alignment::bottom_right) : Mask::full(shape_), values, k);
    };
  }

  Build expression(const std::string& text) {
    const PackedTokens samples = tokens("samples");
    const Tensor documents = tokens("documents").id;
    std::map<std::string, Tensor> tensors{{"sample_id", samples.id},
                                          {"modality", samples.modality},
                                          {"document_id", documents.sliced(0, 0, 1).reshaped({documents.size(1)})}};
    for (const auto& [name, tensor] : settings_.tensors("tensors")) tensors[name] = tensor;
    return [=, this] { return expression_mask(shape_, text, tensors); };
  }

 private:
  Alignment alignment() {
    return settings_.choice("alignment", alignments_by_name()).value_or(Alignment::bottom_right);
  }

  Build causal_if(bool by_default, Build build) {
    if (!settings_.flag("causal").value_or(by_default)) return build;
    return [=, this] { return intersect(build(), causal_mask(shape_, Alignment::bottom_right)); };
  }

  PackedTokens tokens(const std::string& count_key) {
    const Index length = std::max(shape_.q_len, shape_.kv_len);
    const Index count = settings_.integer(count_key, 1, max_span).value_or(3);
    return packed_tokens(shape_.batch, length, std::min(count, length), random_.stream(count_key));
  }

  /// By default, each batch entry pads up to half of its keys.
  std::vector<Index> valid_keys() {
    if (const auto given = settings_.tensor("lengths")) {
      if (given->dtype() != DType::i64 || !given->broadcasts_to({shape_.batch})) {
        settings_.fail("lengths", "mask.lengths must be a whole number, or a list of one for each batch entry");
      }
      return integer_values(given->broadcast_to({shape_.batch}));
    }
    std::vector<Index> valid(shape_.batch);
    for (Index b = 0; b < shape_.batch; ++b) valid[b] = shape_.kv_len - random_.below(b, shape_.kv_len / 2 + 1);
    return valid;
  }

  Settings& settings_;
  MaskShape shape_;
  DType dtype_;
  Random random_;
  std::optional<Tensor> bias_;
};

/// Empty for no mask.
MaskReader::Build read_preset(Settings& settings, const std::string& key, MaskReader& reader) {
  using Read = MaskReader::Build (MaskReader::*)();
  const auto read = settings.choice<Read>(key, {{"none", nullptr},
                                                {"causal", &MaskReader::causal},
                                                {"sliding-window", &MaskReader::sliding_window},
                                                {"prefix-lm", &MaskReader::prefix_lm},
                                                {"documents", &MaskReader::documents},
                                                {"padding", &MaskReader::padding},
                                                {"mixed-modality", &MaskReader::mixed_modality},
                                                {"top-k", &MaskReader::top_k}});
  return read.value_or(nullptr) != nullptr ? (reader.**read)() : nullptr;
}

}  // namespace

/// Lower-case letters, '-' and '_' alone make no useful expression, but for causal_top_left and causal_bottom_right.
bool names_a_preset(const std::string& text) {
  return text.find_first_not_of("abcdefghijklmnopqrstuvwxyz-_") == std::string::npos && !text.starts_with("causal_");
}

DrawnMask read_mask(Settings settings, const MaskShape& shape, DType dtype, const Random& random) {
  const auto brief = settings.text(Settings::shorthand);
  const auto preset = settings.text("preset");
  const auto expression = settings.text("expression");
  if (preset && expression) settings.fail("expression", "mask takes a preset or an expression, not both");
  const std::string key = preset ? "preset" : expression ? "expression" : Settings::shorthand;

  MaskReader reader(settings, shape, dtype, random);
  const bool is_expression = expression || (!preset && brief && !names_a_preset(*brief));
  const auto build = is_expression ? reader.expression(*settings.text(key)) : read_preset(settings, key, reader);
  settings.reject_unknown_keys();
  if (!build) return {};
  try {
    return {build(), reader.bias()};
  } catch (const InputError& error) {
    settings.fail(key, std::string("mask: ") + error.what());
  }
}

}  // namespace attnparity
