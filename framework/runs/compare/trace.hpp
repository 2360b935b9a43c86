#pragma once

#include <optional>
#include <string>
#include <vector>

#include "framework/call/backend/profile.hpp"
#include "framework/call/problem/problem.hpp"
#include "framework/runs/check/live_rows.hpp"
#include "framework/runs/compare/figures.hpp"

namespace attnparity::inline runs {

struct TracedCall {
  /// Keeps a copy of `result` with 0 in the rows that see no key, where kernels differ by convention.
  TracedCall(Index number, std::string module, Problem call, const Tensor& result, Profile rounding = {});

  Index layer;
  std::string name;  ///< Of the module that made it, or empty.
  Problem problem;
  Tensor out;
  Profile profile;
  /// In a promoted run: `out` comes from the run's own code, and from no fused kernel's stand-in.
  bool is_spelled_out = false;
  /// What a function that ran promoted was asked to compute, where `problem` is what it passed on to a kernel.
  std::optional<Problem> asked = {};
  std::vector<Tensor> gradients = {};  ///< dq, dk and dv, or none.
};

struct NamedOutput {
  std::string name;
  Tensor value;
};

inline bool is_real_valued(const NamedOutput& output) { return is_float(output.value.dtype()); }

/// What one run of a program did.
struct Trace {
  std::vector<TracedCall> calls = {};
  std::vector<NamedOutput> outputs = {};
  bool is_partial = false;  ///< It may hold only some of the calls and outputs, as a dump may.

  /// Null if it has none. The calls are in the order of their layers.
  const TracedCall* call_at(Index layer) const;
};

/// The L2 norm of a - b. Infinite if the shapes differ or either holds NaN. A dtype's minimum equals -inf.
/// Values of b that are as large as a mask's count only by their relative error.
double distance(const Tensor& a, const Tensor& b);
/// The L2 norm, without infinities and their stand-ins.
double magnitude(const Tensor& tensor);
/// `error` over `size`, where 0 / 0 is 0.
inline double relative(double error, double size) { return error == 0 ? 0 : error / size; }

/// Whether each call of `trace` is the call of `standard` that has its number, as far as shapes tell.
bool lines_up(const Trace& trace, const Trace& standard);
/// By the calls and outputs of `standard`. Outputs pair by name.
Figures distances(const Trace& trace, const Trace& standard);
Figures magnitudes(const Trace& trace);

}  // namespace attnparity::inline runs
