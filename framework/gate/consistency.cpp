#include "framework/gate/consistency.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "framework/gate/measurement.hpp"
#include "framework/report/outcome.hpp"

namespace attnparity {
namespace {

/// One batch entry of another mask.
class EntryRule final : public MaskRule {
 public:
  EntryRule(Mask whole, Index b) : whole_(std::move(whole)), b_(b) {}

  bool visible(Index /*b*/, Index h, Index q_idx, Index kv_idx) const override {
    return whole_.visible(b_, h, q_idx, kv_idx);
  }
  Coverage bound(const MaskRegion& region) const override { return whole_.rule().bound(in_whole(region)); }
  void fill(const MaskRegion& tile, TileBits& bits) const override { bits = whole_.bitmap(in_whole(tile)); }
  bool varies_by_batch() const override { return false; }
  bool varies_by_head() const override { return whole_.rule().varies_by_head(); }
  std::string describe() const override { return whole_.rule().describe(); }

 private:
  MaskRegion in_whole(MaskRegion region) const {
    region.b = b_;
    return region;
  }

  Mask whole_;
  Index b_;
};

Tensor last_entry(const Tensor& tensor) { return tensor.sliced(0, tensor.size(0) - 1, tensor.size(0)); }

Problem last_entry(const Problem& problem) {
  MaskShape shape = problem.shape().mask_shape();
  const Index b = std::exchange(shape.batch, 1) - 1;
  ScoreTerms terms = problem.terms();
  if (terms.alibi_slopes) terms.alibi_slopes = last_entry(*terms.alibi_slopes);
  if (terms.bias) terms.bias = last_entry(*terms.bias);
  const Problem entry(last_entry(problem.q()), last_entry(problem.k()), last_entry(problem.v()),
                      Mask(shape, std::make_shared<EntryRule>(problem.mask(), b)), terms);
  return problem.dout() ? entry.with_dout(last_entry(*problem.dout())) : entry;
}

/// Whether `other` has the bits of `view` of each tensor that the trial judged.
bool same_bits(const Trial& trial, const Outputs& other, Tensor (*view)(const Tensor&)) {
  return std::ranges::all_of(trial.results, [&](const Result& result) {
    const Tensor* first = output_named(*trial.attempt.outputs, result.tensor);
    const Tensor* second = output_named(other, result.tensor);
    return first == nullptr || (second != nullptr && bit_identical(view(*first), *second));
  });
}

void replace_if_failed(Trial& trial, Trial later, const std::string& remark) {
  if (std::ranges::none_of(later.results, is_failure)) return;
  for (Result& result : later.results) {
    if (is_failure(result)) result.remarks.insert(result.remarks.begin(), remark);
  }
  trial = std::move(later);
}

}  // namespace

Consistency test_consistency(Backend& backend, Oracle& oracle, const CaseLabel& label, Trial& trial) {
  Consistency consistency{label.case_name, backend.name()};
  const auto is_sound = [&] { return trial.attempt.outputs && std::ranges::none_of(trial.results, is_failure); };
  const auto judged = [&](const Attempt& later) { return Trial{later, judge_attempt(later, backend, oracle, label)}; };
  if (!is_sound()) return consistency;

  const Attempt again = attempt(backend, oracle.problem());
  if (again.outputs) consistency.repeatable = same_bits(trial, *again.outputs, [](const Tensor& all) { return all; });
  if (consistency.repeatable != true) {
    replace_if_failed(trial, judged(again), "This was a second call: the first, on the same inputs, did not fail.");
  }
  // Bits that change by themselves say nothing about the batch.
  if (consistency.repeatable != true || oracle.problem().shape().batch == 1) return consistency;

  const Attempt alone = attempt(backend, last_entry(oracle.problem()));
  if (alone.outputs) {
    consistency.batch_invariant = same_bits(trial, *alone.outputs, last_entry);
  } else {
    replace_if_failed(trial, judged(alone), "This was a call on the batch's last entry alone.");
  }
  return consistency;
}

}  // namespace attnparity
