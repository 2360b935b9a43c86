#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "framework/call/problem/problem.hpp"
#include "framework/record/gate.hpp"

namespace attnparity::inline runs {

struct GateCase {
  std::string name;                             ///< No other case of its suite has it.
  std::string definition;                       ///< Text that changes whenever the problem does.
  std::function<Problem()> make_problem;        ///< Draws the inputs. May throw InputError.
  std::optional<std::string> unsupported = {};  ///< Why no backend can be judged on it.
  std::optional<std::string> only_with = {};    ///< A feature. The case joins a run only for backends that declare it.
};

struct Suite {
  std::string name;
  std::vector<GateCase> cases;
};

/// Whether `name` is `pattern`, or matches it as a shell's wildcards would.
bool matches_case(const std::string& pattern, const std::string& name);

/// Whether `name` matches any of the patterns, or there are none.
bool is_selected(const std::vector<std::string>& patterns, const std::string& name);

/// The cases that are selected. Throws InputError for a pattern that matches nothing.
std::vector<GateCase> select_cases(const Suite& suite, const std::vector<std::string>& patterns);

/// Reads "I/N". Throws InputError.
Shard parse_shard(const std::string& text);

}  // namespace attnparity::inline runs
