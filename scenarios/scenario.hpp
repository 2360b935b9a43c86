#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/call/problem/problem.hpp"
#include "framework/judge/mismatch.hpp"
#include "scenarios/generators.hpp"
#include "scenarios/storage_plan.hpp"
#include "scenarios/strides.hpp"

namespace attnparity {

/// A scenario file, validated and resolved. The mask and terms are already drawn from the seed for this shape, so
/// change a scenario through overrides rather than through its fields.
struct Scenario {
  std::string name;
  std::uint64_t seed = 0;
  std::vector<std::string> backends;  ///< Those to run where the user names none.
  bool user_named_backends = false;   ///< They come from the user's own file, or an override.
  DType dtype = DType::bf16;
  Shape shape;
  Index layers = 1;  ///< 1 is a single call on generated inputs; more is a decoder stack.
  std::optional<Mask> mask;
  ScoreTerms terms;
  InputSpec inputs;
  Strides strides;
  StoragePlan storage;
  double dropout = 0;
  Closeness closeness;     ///< For the statistics of pairs; no verdict depends on it.
  bool gradients = false;  ///< The problem has a dout.
};

struct ScenarioInfo {
  std::string name;
  std::string description;
};
std::vector<ScenarioInfo> builtin_scenarios();

/// A built-in's name, or the path of a JSON file. Each override is "KEY=VALUE", where KEY may be dotted and VALUE is
/// JSON or bare text. Throws InputError, which names the file or override, and the key or line.
Scenario load_scenario(const std::string& name_or_path, const std::vector<std::string>& overrides = {});

/// `source` stands for the text in messages, and its stem is the default name.
Scenario parse_scenario(std::string_view json_text, const std::vector<std::string>& overrides = {},
                        const std::string& source = "scenario");

class Settings;
/// The sizes alone, for which nothing is drawn.
Shape read_shape(Settings& settings);

/// The scenario as a single call, whatever its `layers`. Throws InputError if the inputs overflow the dtype.
Problem make_problem(const Scenario& scenario);

/// The scenario's shape, dtype, mask and terms, on dense inputs of 0 that take no memory.
Problem problem_pattern(const Scenario& scenario);

}  // namespace attnparity
