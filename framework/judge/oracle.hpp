#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>

#include "framework/call/backend/backend.hpp"
#include "framework/judge/expectation.hpp"

namespace attnparity::inline judge {

/// Knows the truth about one Problem. It computes nothing until asked.
class Oracle {
 public:
  virtual ~Oracle() = default;
  virtual const Problem& problem() const = 0;
  /// One of the same kind, for another problem.
  virtual std::unique_ptr<Oracle> of(const Problem& problem) const = 0;
  /// One that computes only these ascending queries of each head. Its other rows are 0 and `left_out`, as are dK and
  /// dV.
  virtual std::unique_ptr<Oracle> on_queries(std::vector<Index> queries) const = 0;
  /// The output and LSE in fp64, contiguous. A row with no visible key has output 0.
  virtual const Outputs& exact() = 0;
  /// Valid for the oracle's lifetime. Ask for it before exact(), which then usually comes free.
  virtual const Expectation& expectation(const BudgetSpec& spec) = 0;
  /// The fp64 output if every q.k were 0. It is not kept.
  virtual Tensor without_scores() = 0;
  /// The full budgets of rows that see a key, in the order given. They are not kept.
  virtual std::vector<RefinedRow> refine(const BudgetSpec& spec, std::span<const Index> rows) = 0;

  /// For each replay, the centres of those rows: [rows, Dv + 1], with the LSE last. They are not kept.
  virtual std::vector<std::vector<double>> replayed(std::span<const Replay> replays, std::span<const Index> rows) = 0;

  // These need a problem with a dout.

  /// All three, in fp64, contiguous.
  virtual const Gradients& exact_gradients() = 0;
  /// In the order of Gradient, for the kernel whose forward pass gave `out`: it may take rowsum(dO x O) from that.
  virtual std::array<Budgets, 3> gradient_budgets(const BudgetSpec& spec, const Tensor& out) = 0;
  /// In fp64, of one of parameters_of(), summed to `shape`. It is not kept.
  virtual Tensor exact_parameter_gradient(const std::string& name, const Dims& shape) = 0;
  /// Its elements are in row-major order, as [1, 1, rows, channels].
  virtual Budgets parameter_budgets(const BudgetSpec& spec, const Tensor& out, const std::string& name,
                                    const Dims& shape) = 0;
};

using OracleFactory = std::function<std::unique_ptr<Oracle>(const Problem&)>;

}  // namespace attnparity::inline judge
