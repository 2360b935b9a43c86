#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "framework/judge/judge.hpp"
#include "framework/record/report.hpp"
#include "framework/runs/compare/near_tie.hpp"

namespace attnparity::inline runs {

/// Who made an attention call of a running program, and where.
struct CallSite {
  std::string backend;
  std::string device;
  Profile profile;
  Index layer = 0;
  std::optional<Index> step = {};  ///< In decoding. Step 0 reads the prompt.
  std::string module = {};
  std::string doubt = {};  ///< A sentence: why a failure that has no known cause may be a misreading of the call.
};

/// Judges the calls that a program makes, as it makes them, and gathers all else that goes into its report.
class CallLog {
 public:
  /// Later calls share a few results, the worst of each verdict, so that memory does not grow with their number.
  static constexpr Index most_layers = 1000;

  /// `implementations` get a record each, in this order.
  CallLog(std::string name, const std::vector<std::string>& implementations, OracleFactory make_oracle);

  /// Keeps one result for each backend, layer and tensor, and one more for decoding: the first failure, or else the
  /// worst. With a dout in the problem it is the gradients that are kept, and the output only if it fails.
  Verdict judge(const CallSite& site, const Problem& problem, const Outputs& outputs);
  /// A call, or its backward pass, gave nothing to judge.
  void refuse(const CallSite& site, bool is_backward, Verdict verdict, const std::string& reason);
  /// For a call that has been judged: a difference fails it, even if these inputs gave the key no weight.
  void judge_mask(const CallSite& site, const Mask& intended, const Mask& applied);

  /// A result that was judged elsewhere.
  void add(Result result);
  /// The results, items and notes of a dump's report. Its calls are not asked for again.
  void add(const Report& part);

  /// Each is listed once.
  void ask(const Asked& item);
  void note(const std::string& text) { note_once(text, rest_); }

  /// `logits` has no `passed` runs yet: `a` and `b` join it if all their calls passed.
  void add_divergence(const Divergence& flip, StepLogits logits, const Tensor& a, const Tensor& b);
  /// Passes a backend's inconclusive results that hold no NaN: its code has been checked in another way, as `how` says.
  void settle(const std::string& backend, const std::string& how);

  bool has_failed(const std::string& backend) const;
  bool has_judged(const std::string& backend) const;
  const std::string& name() const { return record_.name; }
  const OracleFactory& make_oracle() const { return make_oracle_; }
  ModelRecord& record() { return record_; }
  /// Throws InputError for a name that has none.
  ImplementationRecord& record_of(const std::string& backend);

  Report report() const;

 private:
  /// Whether in decoding, the layer, the backend's position, and the name of any tensor but the output: the order of
  /// the report.
  using Key = std::tuple<bool, Index, std::size_t, std::string>;

  Key key_of(const CallSite& site, const Result& result);
  void label(const CallSite& site, Result& result) const;
  void mark(const CallSite& site, const Result& result);
  void keep(const CallSite& site, Result result);
  bool any_result(const std::string& backend, bool (*holds)(const Result&)) const;

  OracleFactory make_oracle_;
  ModelRecord record_;
  std::vector<std::string> backends_;
  std::map<Key, Result> results_;
  Report rest_;
  std::set<std::string> names_asked_;
  Index later_calls_ = 0;
};

}  // namespace attnparity::inline runs
