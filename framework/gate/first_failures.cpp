#include "framework/gate/first_failures.hpp"

#include "framework/core/error.hpp"
#include "framework/harness/investigate.hpp"

namespace attnparity {

bool FirstFailures::includes(Backend& backend, const GateCase& item) {
  Tally& tally = tallies_[&backend];
  for (; tally.failures < limit_ && cases_[tally.next_case].name != item.name; ++tally.next_case) {
    if (is_wrong_elsewhere(backend, tally.next_case)) ++tally.failures;
  }
  return tally.failures++ < limit_;
}

bool FirstFailures::is_wrong_elsewhere(Backend& backend, Index position) const {
  const GateCase& item = cases_[position];
  if (position % shard_.count == shard_.index - 1 || item.unsupported) return false;
  try {
    return has_wrong_outputs(run_trial(backend, *make_oracle_(item.make_problem()), {item.name}));
  } catch (const InputError&) {
    return false;  // Its own shard reports it.
  }
}

}  // namespace attnparity
