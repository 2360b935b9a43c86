#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "framework/problem/problem.hpp"
#include "framework/problem/profile.hpp"

namespace attnparity {

struct Outputs {
  Tensor out;                      ///< [B, Hq, Lq, Dv], in the problem's dtype.
  std::optional<Tensor> lse = {};  ///< [B, Hq, Lq]: the natural log of the softmax's sum.
};

/// An attention implementation. It never falls back to another one.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string name() const = 0;
  /// Where it runs: "cuda:<device name>", "host:<modelled architecture>" or "cpu".
  virtual std::string device() const = 0;
  virtual Profile profile() const = 0;
  /// Why it cannot run `problem`; nothing if it can.
  virtual std::optional<std::string> unsupported(const Problem& problem) = 0;
  /// May throw Unsupported or BackendCrash; both become results.
  virtual Outputs run(const Problem& problem) = 0;
};

/// A refusal that could only be learnt by trying.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The backend died, hung, broke a rule of its executor or reported an error.
class BackendCrash : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace attnparity
