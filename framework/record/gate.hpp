#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/call/backend/outputs.hpp"

namespace attnparity::inline record {

/// Of the cases of a run, every `count`-th, from number `index` on. Both count from 1.
struct Shard {
  Index index = 1;
  Index count = 1;
};

/// Whether other calls gave the same bits; nothing where no such call could be made. No verdict depends on it.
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
};

/// The first case that a backend passed which could have shown a wrong scale, and a lost key.
struct Witness {
  std::string case_name;
  std::string backend;
};

enum class Change { bit_identical, as_accurate, less_accurate, added, lost };

/// One result against its entry in a baseline. The errors are mean absolute ones, and 0 where there is none.
struct BaselineComparison {
  std::string case_name;
  std::string backend;
  TensorId tensor = {};
  Change change = Change::added;
  double error = 0;
  double baseline_error = 0;
  double allowed_error = 0;
};

/// A failure that is not the judge's: a loss against the baseline, or a required case that cannot run.
struct Objection {
  std::string case_name;
  std::string backend;
  TensorId tensor = {};
  std::string reason;
  std::string replay = {};
};

/// What a run of the gate adds to its results.
struct GateRecord {
  std::string suite;
  std::string run_hash =
      {};                   ///< Of the cases, backends, profiles, devices and demands. The shards of one run share it.
  std::string replay = {};  ///< A command that repeats all the shards in one run.
  Shard shard = {};
  std::vector<std::string> cases = {};  ///< Of this shard, in order.
  std::vector<Consistency> consistency = {};
  std::vector<Measurement> measurements = {};  ///< Of the results that passed.
  std::vector<BaselineComparison> comparisons = {};
  std::vector<Objection> objections = {};
  std::vector<Witness> witnesses = {};
};

/// "suite quick: 52 cases, shard 2 of 4".
std::string gate_title(const GateRecord& gate);

}  // namespace attnparity::inline record
