#include <fmt/format.h>
#include <fmt/ranges.h>

#include "framework/base/core/random.hpp"
#include "framework/base/core/words.hpp"
#include "framework/explain/probes/probes.hpp"
#include "framework/explain/probes/readout.hpp"
#include "framework/explain/serving_features.hpp"

namespace attnparity::inline explain {
namespace {

bool is_off(const Reading& reading) { return !(reading.error() <= reading.tolerance); }
bool is_blank(const Reading& reading) { return reading.got == 0; }
bool is_lost_in_noise(const Reading& key) { return !(std::max(key.got, key.expected) > key.tolerance); }

/// Whether no one factor takes both references to their readings.
bool ratios_differ(const Reading& a, const Reading& b) {
  return std::abs(a.ratio() - b.ratio()) > a.ratio_tolerance() + b.ratio_tolerance();
}

/// A fault of the softmax changes a weight's factor only between tiles, which have 8 keys or more, as an mma has. A
/// faint one of the scores shows in its steps from key to key: independent errors give them twice their own energy.
bool changes_from_key_to_key(const Readings& keys) {
  double excess = 0;
  Index start = 0;
  for (Index j = 1; j < std::ssize(keys); ++j) {
    excess += std::pow(keys[j].ratio() - keys[j - 1].ratio(), 2) - std::pow(keys[j].ratio() - 1, 2);
    if (!ratios_differ(keys[j], keys[start])) continue;
    // The mask may cut the first tile short, and the last.
    if (start > 0 ? j - start < 8 : keys.size() < 8) return true;
    start = j;
  }
  return keys.empty() || (start == 0 && excess > 0);
}

/// The factor of the logits that gives these weights, if one does and 1 does not. Each key counts by its precision.
std::optional<double> logit_factor(Readings keys) {
  if (keys.size() < 3 || std::ranges::any_of(keys, is_blank)) return std::nullopt;  // Two keys fit any factor.
  const Reading top = std::ranges::max(keys, {}, &Reading::expected);
  const auto differs = [&](const Reading& key) { return ratios_differ(key, top); };
  if (std::ranges::none_of(keys, differs)) return std::nullopt;
  double along = 0;
  double size = 0;
  for (const Reading& key : keys) {
    const double weight = std::pow(key.got / key.tolerance, 2) * std::log(key.expected / top.expected);
    along += weight * std::log(key.got / top.got);
    size += weight * std::log(key.expected / top.expected);
  }
  for (Reading& key : keys) key.expected = top.expected * std::pow(key.expected / top.expected, along / size);
  return std::isfinite(along / size) && std::ranges::none_of(keys, differs) ? std::optional(along / size)
                                                                            : std::nullopt;
}

/// Whether the same values pass when they lie otherwise in memory. Every other probe would be misread too.
std::optional<Departure> misread_inputs(Subject& subject, const Problem& problem) {
  const auto found = [](const char* id, const std::string& text) {
    return Departure{Stage::inputs, text, {{id, text}}};
  };
  const auto zeroed = [](const Tensor& view) { return stored_like(view, view, Gaps::zeroed); };
  const Storage& storage = problem.stored().storage;
  if (is_scattered(storage, Tokens::queries) || is_scattered(storage, Tokens::keys)) return std::nullopt;
  if (std::ranges::any_of(std::array{problem.q(), problem.k(), problem.v()}, has_gaps) &&
      subject.passes(problem.with_inputs(zeroed(problem.q()), zeroed(problem.k()), zeroed(problem.v())))) {
    return found("dead-memory-read", "It passes once the memory between the elements of Q, K and V holds 0.");
  }
  if (!is_contiguous(problem) && subject.passes(with_packed_inputs(problem, {0, 1, 2, 3}))) {
    return found("layout", "The same values pass when they are contiguous, as (batch, heads, sequence, dim).");
  }
  const Problem swapped = with_packed_inputs(problem, {0, 2, 1, 3});
  if (is_contiguous(swapped) || !subject.passes(swapped)) return std::nullopt;
  return found("layout", "The same values pass when they lie in memory as (batch, sequence, heads, dim).");
}

/// Every key has the same value, whose channels differ in size and sign. A row is then that value times its total
/// weight, whatever the weights are.
Problem with_one_value(const Problem& problem) {
  const Tensor value = Tensor::zeros(DType::fp64, {problem.shape().value_dim});
  for (Index c = 0; c < value.size(0); ++c) value.set({c}, (c % 2 == 0 ? 1 : -1) * (1 + Random(0).uniform(c)));
  return with_values(problem, value);
}

class StageSearch {
 public:
  StageSearch(Subject& subject, const Observation& call, const Cut& origin)
      : subject_(subject), call_(call), origin_(origin) {}

  Departure run() {
    const Problem flat = with_equal_scores(call_.problem());
    one_value_ = subject_.observe(with_one_value(flat));
    if (!one_value_) return {};
    if (auto departure = broken_channels()) return *departure;
    const Readout mask(subject_, flat, call_.worst_row());
    const Readout weights(subject_, call_.problem(), call_.worst_row());
    if (auto departure = wrong_mask(mask, weights)) return *departure;
    if (const auto worst = weights.worst_row()) return wrong_weights(weights, *worst);
    if (!weights.passes()) return {.text = "No departure shows in the weights that one-hot V read out."};
    if (!call_.fails()) return {};
    return {Stage::output,
            "Its probabilities, read out with one-hot V, are within rounding, so the error arises in their product "
            "with V, or after it."};
  }

 private:
  /// Every readout passes through V and the output, so a fault there must be found first.
  std::optional<Departure> broken_channels() const {
    const RowId at = one_value_->worst_row();
    const Readings row = read_channels(*one_value_, at);
    const Reading worst = std::ranges::max(row, {}, &Reading::error);
    const auto disagrees = [&](const Reading& channel) { return ratios_differ(channel, worst); };
    if (!one_value_->fails() || std::ranges::none_of(row, disagrees)) return std::nullopt;
    return in_row(Stage::output, at,
                  fmt::format("does not return a value that all its keys share, and no weights could explain that: "
                              "channel {} is {:.7g}, not {:.7g}.",
                              worst.position, worst.got, worst.expected));
  }

  /// Another mask leaves the weights' sum at 1, or the row with no key. The row that failed worst is tried first, and
  /// then the head in which the mask's readout did.
  std::optional<Departure> wrong_mask(const Readout& mask, const Readout& weights) const {
    const std::optional<RowId> worst = mask.worst_row();
    for (Index i = -1; worst && i < call_.problem().shape().q_len; ++i) {
      const RowId at = i < 0 ? call_.worst_row() : RowId{worst->b, worst->h, i};
      const std::optional<Tensor>& lse = one_value_->outputs.lse;
      const bool sees_none = lse && lse->at({at.b, at.h, at.i}) == -infinity;
      if (exact_lse(at) == -infinity) continue;
      if (!sees_none && std::ranges::any_of(read_channels(*one_value_, at), is_off)) continue;
      std::vector<std::string> extra;
      std::vector<std::string> missed;
      Index seen = 0;
      for (const Reading& key : mask.row(at)) {
        seen += key.got > 0 ? 1 : 0;
        if ((key.got > 0) != (key.expected > 0)) (key.got > 0 ? extra : missed).push_back(name_of(key));
      }
      if (extra.empty() && missed.empty()) continue;
      std::string text = fmt::format("sees {}{}; the mask allows {}.", counted(seen, "key"),
                                     mask.is_complete() ? "" : " of those that were read",
                                     seen - std::ssize(extra) + std::ssize(missed));
      if (!extra.empty()) text += fmt::format(" It should not see {}.", listed(extra));
      if (!missed.empty()) text += fmt::format(" It misses {}.", listed(missed));
      return in_row(Stage::mask, at, text + logits(weights, at));
    }
    return std::nullopt;
  }

  Departure wrong_weights(const Readout& weights, const RowId& at) {
    Readings row = weights.row(at);
    if (std::ranges::any_of(row, [](const Reading& key) { return !std::isfinite(key.got); }))
      return in_row(Stage::probabilities, at, "has weights that are not finite.");
    if (std::ranges::all_of(row, is_blank)) {
      return std::ranges::all_of(read_channels(*one_value_, at), is_blank)
                 ? in_row(Stage::output, at, "is 0 whatever V holds: it is never stored, or it sees no key.")
                 : in_row(Stage::probabilities, at, "gives no key any weight.");
    }
    std::erase_if(row, is_lost_in_noise);
    const std::optional<double> factor = logit_factor(row);
    if (factor || changes_from_key_to_key(row)) {
      const std::string how = factor ? fmt::format("are {:.4g} times", *factor) : "differ from";
      return in_row(Stage::scores, at, fmt::format("has logits that {} the reference's.{}", how, logits(weights, at)));
    }
    const auto [least, most] = std::ranges::minmax(row, {}, &Reading::ratio);
    std::string text =
        fmt::format("has weights that are off by a factor for each run of keys: {:.5g} at {} to {:.5g} at {}.",
                    least.ratio(), name_of(least), most.ratio(), name_of(most));
    const auto ones = subject_.observe(with_values(call_.problem(), Tensor::full(DType::fp64, {1}, 1)));
    if (const Reading sum = ones ? read_channels(*ones, at)[0] : Reading{}; is_off(sum)) {
      text += fmt::format(" It gives {:.7g} for V = 1, not {:.7g}.", sum.got, sum.expected);
    }
    return in_row(Stage::probabilities, at, text);
  }

  /// A sentence on the few that are furthest off.
  std::string logits(const Readout& weights, const RowId& at) const {
    Readings keys = weights.row(at);
    std::erase_if(keys, [](const Reading& key) { return !(key.got >= 0 && is_off(key)); });
    std::ranges::stable_sort(keys, std::greater{}, &Reading::error);
    std::vector<std::string> parts;
    for (const Reading& key : std::span(keys).first(std::min<std::size_t>(keys.size(), 3))) {
      parts.push_back(fmt::format("{} has {:.5g}, not {:.5g}", name_of(key), std::log(key.got) + exact_lse(at),
                                  std::log(key.expected) + exact_lse(at)));
    }
    return parts.empty() ? "" : fmt::format(" Its logits, read out up to a constant: {}.", fmt::join(parts, "; "));
  }

  Departure in_row(Stage stage, const RowId& at, std::string_view finding) const {
    return {stage, fmt::format("Row {} of batch {}, head {} {}", origin_.rows.begin + at.i,
                               origin_.batches.begin + at.b, origin_.heads.begin + at.h, finding)};
  }

  std::string name_of(const Reading& key) const { return fmt::format("key {}", origin_.keys.begin + key.position); }
  double exact_lse(const RowId& at) const { return call_.oracle->exact().lse->at({at.b, at.h, at.i}); }

  Subject& subject_;
  const Observation& call_;
  Cut origin_;
  std::optional<Observation> one_value_;  ///< Under equal scores.
};

}  // namespace

std::string_view stage_name(Stage stage) {
  constexpr std::array names{"inputs", "mask", "scores", "probabilities", "output"};
  return names.at(static_cast<std::size_t>(stage));
}

Departure first_departure(Subject& subject, const Observation& call, const Cut& origin) {
  if (call.fails() && subject.passes(call.problem()))
    return {.text = "The same call passed when it was made again: look for a race."};
  Observation plain = call;
  std::vector<std::string> needed;
  for (const ServingFeature& feature : serving_features()) {
    const auto plainer = call.fails() ? feature.taken_from(plain.problem()) : std::nullopt;
    const std::optional<Observation> other = plainer ? subject.observe(*plainer) : std::nullopt;
    if (other && other->fails()) plain = *other;
    if (other && other->passes()) needed.emplace_back(feature.noun);
  }
  if (!needed.empty())
    return {.text = fmt::format("The same values pass without {}.", fmt::join(needed, ", or without "))};
  if (scales_values(plain.problem())) return {};
  if (auto departure = call.fails() ? misread_inputs(subject, plain.problem()) : std::nullopt) return *departure;
  return StageSearch(subject, plain, origin).run();
}

}  // namespace attnparity::inline explain
