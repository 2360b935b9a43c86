#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/judge/result.hpp"

namespace attnparity::inline record {

/// Of the cases of a run, every `count`-th, from number `index` on. Both count from 1.
struct Shard {
  Index index = 1;
  Index count = 1;
};

/// What a user may require of a kernel's bits.
enum class Demand { repeatable, batch_invariant, same_bits };

/// Whether other calls gave the same bits; nothing where no such call could be made.
struct Consistency {
  std::string case_name;
  std::string backend;
  std::optional<bool> repeatable = {};       ///< The same call again.
  std::optional<bool> batch_invariant = {};  ///< The batch's last entry alone.
};

/// What a baseline keeps of one result.
struct Measurement {
  std::string case_name;
  std::string backend;
  TensorId tensor = {};
  double mean_abs = 0;        ///< The error against fp64.
  double standard_error = 0;  ///< Of mean_abs, from above.
  std::string hash;           ///< Of the tensor's bits.
  std::string case_hash;      ///< Of the case's definition.
  std::string source = {};    ///< Where the backend came from, if it is not built in. Kernels of one plugin share it.
  std::optional<bool> repeatable = {};
  std::optional<Verdict> failure = {};  ///< How it is known to fail. It then has no error and no hash.
};

/// The first case that a backend passed which could have shown a wrong scale, and a lost key.
struct Witness {
  std::string case_name;
  std::string backend;
};

enum class Change {
  bit_identical,
  as_accurate,
  less_accurate,
  added,
  lost,
  more_accurate,
  now_failing,
  now_inconclusive,
  still_failing,
  mended,
};

/// One result against its entry in a baseline. The errors are mean absolute ones, and 0 where there is none.
struct BaselineComparison {
  std::string case_name;
  std::string backend;
  TensorId tensor = {};
  Change change = Change::added;
  double error = 0;
  double baseline_error = 0;
  double allowed_error = 0;
  bool is_accepted = false;  ///< The user accepts what became of its case, so the entry is replaced.
};

/// A failure that is not the judge's: a loss against the baseline, a required case that cannot run, or a broken demand.
struct Objection {
  std::string case_name;
  std::string backend;
  TensorId tensor = {};
  std::string reason;
  std::string replay = {};
  std::optional<Demand> demand = {};
};

/// One thing without which a failure does not occur.
struct Condition {
  std::string axis;
  std::string text;  ///< "Lk mod 8 = 5".
};

/// What some failures of one backend share.
struct Common {
  std::string backend;
  std::string text = {};  ///< The conditions, in a sentence or two.
  std::vector<Condition> conditions = {};
  std::string after = {};               ///< An earlier case on which the first of `cases` depends.
  std::vector<std::string> cases = {};  ///< The failing ones that meet the conditions. The first was experimented on.
  std::vector<Cause> causes = {};       ///< Only what fits two failing calls or more.
  std::string smallest = {};            ///< The smallest failing call that was found, in words.
  TensorId tensor = {};                 ///< What is wrong in that call, and where.
  WorstElement worst = {};
  std::string replay = {};
};

/// How one backend fared on the cases of one kind, such as those of the level "fp16" on the axis "dtype".
struct KindTally {
  std::string backend;
  std::string axis;
  std::string level;
  Index passed = 0;
  Index failed = 0;
};

/// What a run of the gate adds to its results.
struct GateRecord {
  std::string suite;
  /// Of the cases, backends, profiles, devices and demands. The shards of one run share it.
  std::string run_hash = {};
  std::string replay = {};  ///< A command that repeats all the shards in one run.
  Shard shard = {};
  std::vector<std::string> cases = {};  ///< Of this shard, in order.
  std::vector<Consistency> consistency = {};
  std::vector<Measurement> measurements = {};  ///< Of the results that passed.
  std::vector<BaselineComparison> comparisons = {};
  std::vector<Objection> objections = {};
  std::vector<Witness> witnesses = {};
  std::vector<Measurement> accepted_failures = {};  ///< By this run, for its baseline.
  std::vector<Demand> demands = {};
  std::string against = {};  ///< The other build whose run stands for the baseline.
  std::vector<Common> common = {};
  std::vector<KindTally> kinds = {};
};

/// In the name of a case that was fitted to a backend, it follows the name of the case that the backend refused.
inline constexpr std::string_view fitted_marker = "@fitted:";

/// The name of the suite's case that this one is, or was fitted from.
inline std::string origin_of(const std::string& case_name) {
  return case_name.substr(0, case_name.find(fitted_marker));
}
inline bool is_fitted(const std::string& case_name) { return case_name.find(fitted_marker) != std::string::npos; }

}  // namespace attnparity::inline record
