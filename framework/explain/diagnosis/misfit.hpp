#pragma once

#include <vector>

#include "framework/explain/diagnosis/row_call.hpp"
#include "framework/explain/diagnosis/symptoms.hpp"

namespace attnparity::inline explain {

/// A row as the problem states it, with what it takes to weigh a prediction against the backend's output.
struct WeighedRow {
  RowCall call;
  std::vector<double> precision;  ///< One over the noise of each channel, then of the LSE; 0 for what is left out.
  double baseline = 0;            ///< The misfit that is to be explained.
  bool wrong = false;
};

WeighedRow weigh(const Failure& failure, const Symptoms& symptoms, RowCall call, Index row);

/// How far an edited row lies from the backend's output. It fits, screens and ranks. Only the judge confirms.
struct Misfit {
  /// Where only one side is finite. It is above the energy of any error of fp32 in units of its roundoff, 2^48.
  static constexpr double gross = 0x1p100;

  std::vector<double> residuals;  ///< In units of the noise.
  bool judgeable = false;         ///< The row sees a key, and has a finite output.
  Prediction prediction;

  /// Fills in the fields, and returns the sum of the squared residuals.
  double of(const WeighedRow& row, const RowCall& edited);
};

}  // namespace attnparity::inline explain
