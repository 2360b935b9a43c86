#pragma once

#include <map>
#include <optional>
#include <utility>

#include "framework/runs/gate/runner.hpp"

namespace attnparity::inline runs {

/// Changes a case that a backend refuses as little as it can, until the backend takes it. It learns what that is by
/// asking, one axis at a time, so a plugin and a function are alike to it. What it makes of a case does not depend on
/// the cases before.
class Fitter {
 public:
  /// `cases` are those of the whole run, of all its shards.
  Fitter(const Runner& runner, const std::vector<Axis>& axes, const std::vector<GateCase>& cases)
      : runner_(runner), axes_(axes), cases_(cases) {}

  /// The fitted case, and its run. Nothing if the backend takes no case like it.
  std::optional<std::pair<GateCase, CaseRun>> fit(const GateCase& refused);

 private:
  std::optional<GateCase> find_anchor() const;
  /// Whether the backend takes the anchor with this change.
  bool takes(const Traits& change);
  Traits change_on(const Axis& axis, const GateCase& item);
  std::optional<Traits> toward_anchor(const GateCase& refused, Traits changes) const;

  const Runner& runner_;
  const std::vector<Axis>& axes_;
  const std::vector<GateCase>& cases_;
  bool has_sought_anchor_ = false;
  std::optional<GateCase> anchor_;  ///< A small, plain case that the backend takes.
  std::map<Traits, bool> answers_;
};

}  // namespace attnparity::inline runs
