#pragma once

#include <map>
#include <span>

#include "framework/gate/suite.hpp"
#include "framework/oracle/oracle.hpp"

namespace attnparity {

/// Picks the first few cases of a run on which each backend's outputs are wrong. A shard picks those of them that are
/// its own, so that merged shards equal the whole run. To know which they are, a shard that has found a failure runs
/// that backend on the earlier cases of the other shards, each at most once, until it has counted enough.
class FirstFailures {
 public:
  FirstFailures(std::span<const GateCase> cases, const Shard& shard, Index limit, const OracleFactory& make_oracle)
      : cases_(cases), shard_(shard), limit_(limit), make_oracle_(make_oracle) {}

  /// Ask once, and in order, for every case of the shard on which the backend's outputs are wrong.
  bool includes(Backend& backend, const GateCase& item);

 private:
  struct Tally {
    Index next_case = 0;
    Index failures = 0;
  };

  bool is_wrong_elsewhere(Backend& backend, Index position) const;

  std::span<const GateCase> cases_;
  Shard shard_;
  Index limit_;
  const OracleFactory& make_oracle_;
  std::map<const Backend*, Tally> tallies_;
};

}  // namespace attnparity
