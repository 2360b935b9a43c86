#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "framework/call/backend/features.hpp"
#include "framework/record/gate.hpp"
#include "framework/runs/gate/axis.hpp"

namespace attnparity::inline runs {

struct GateCase {
  std::string name;                             ///< No other case of its suite has it.
  std::string definition;                       ///< Text that changes whenever the problem does.
  std::function<Problem()> make_problem;        ///< Draws the inputs. May throw InputError.
  std::optional<std::string> unsupported = {};  ///< Why no backend can be judged on it.
  Features only_with = {};                      ///< The case joins a run only for backends that declare them all.
  std::function<Problem()> make_earlier = {};   ///< A call that is made first, and is not judged.
  /// If not, a refusal fails no run, and inputs that cannot be drawn make it unsupported.
  bool is_required = true;
  bool may_be_fitted = false;  ///< It is ours, and the user did not ask for it as it is.
  bool is_searched = false;    ///< No baseline file holds it.
  bool is_always_chosen = false;
  /// A function that can is told of its causal mask by a flag, and of the rest by a tensor.
  bool has_causal_beside_mask = false;
  Traits traits = {};
  /// The same case, of the same name, at other levels. What the user overrode stays, and it is not required. Empty if
  /// it has no traits.
  std::function<GateCase(const Traits& changes)> changed = {};
};

struct Suite {
  std::string name;
  std::vector<GateCase> cases;
  std::vector<Axis> axes = {};  ///< Those of the cases' traits.
};

/// `origin` at other levels, under a name that says which: "one/fp32/bias@fitted:dtype=bf16".
GateCase fitted_case(const GateCase& origin, const Traits& changes);

/// The fitted case of that name, which origin_of() leads back to `origin`. Throws InputError.
GateCase fitted_case_named(const std::string& name, const GateCase& origin, const std::vector<Axis>& axes);

/// Whether `name` is `pattern`, or matches it as a shell's wildcards would.
bool matches_case(const std::string& pattern, const std::string& name);

/// Whether `name` matches any of the patterns, or there are none.
bool is_selected(const std::vector<std::string>& patterns, const std::string& name);

/// The cases that are selected, and fitted ones that are named in full. Throws InputError for a pattern that matches
/// nothing.
std::vector<GateCase> select_cases(const Suite& suite, const std::vector<std::string>& patterns);

/// Reads "I/N". Throws InputError.
Shard parse_shard(const std::string& text);

}  // namespace attnparity::inline runs
