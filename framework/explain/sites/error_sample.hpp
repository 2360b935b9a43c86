#pragma once

#include <span>
#include <vector>

#include "framework/explain/diagnosis/failure.hpp"

namespace attnparity::inline explain {

/// One number for each element of each sampled row.
using Field = std::vector<std::vector<double>>;

Field operator+(Field a, const Field& b);
Field operator-(Field a, const Field& b);

/// Rows spread evenly over some tensors of a call: the output, or else gradients.
class ErrorSample {
 public:
  ErrorSample(const Failure& failure, std::vector<Role> tensors);

  const Field& values() const { return values_; }

  // These are of the output. The first two ascend.
  const std::vector<Index>& rows() const { return rows_.front(); }
  std::vector<Index> queries() const;
  Field rows_of(const Tensor& out) const;

  struct Model {
    Field errors;
    Field variances;  ///< What rounding typically gives them, the result's own included.
  };
  Model model(const BudgetSpec& spec) const { return model(spec, true); }
  /// The variance that errors in the weights give, up to a factor for each row.
  Field weight_pattern(const BudgetSpec& spec) const { return model(spec, false).variances; }

 private:
  Model model(const BudgetSpec& spec, bool with_result) const;

  const Failure& failure_;
  std::vector<Role> tensors_;
  std::vector<std::vector<Index>> rows_;  ///< By tensor.
  Field values_;
};

/// What is left of the errors when each row's best factor on its values is taken out.
Field without_gains(const Field& values, const ErrorSample::Model& model);

/// The mean of x^2 / variance, or of x / variance for an x that is a variance itself.
double mean_energy(const Field& x, const Field& variances);
double mean_ratio(const Field& x, const Field& variances);

/// How errors compare with a variance that a site would add to the `base` one.
struct SiteEvidence {
  bool has_size = false;
  bool has_pattern = false;    ///< From channel to channel; it is far likelier than that of wrong weights.
  bool lacks_pattern = false;  ///< That of wrong weights is far likelier.
  bool is_two_sided = false;   ///< Rows are too large about as often as too small.
  bool is_gain = false;        ///< Most of the excess is one factor on each row.
  bool is_shared = false;      ///< Rows err in one direction, as they do through one key. Their roundings do not.
  double share = 0;            ///< Of the added variance, what the errors hold.
};
SiteEvidence weigh_site(const Field& values, const ErrorSample::Model& base, const Field& added,
                        const Field& of_weights);

}  // namespace attnparity::inline explain
