#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "framework/problem/problem.hpp"
#include "framework/problem/profile.hpp"

namespace attnparity {

/// Of the loss, with respect to the problem's q, k and v, in their shapes and dtype.
struct Gradients {
  std::optional<Tensor> dq = {};
  std::optional<Tensor> dk = {};
  std::optional<Tensor> dv = {};
};

struct Outputs {
  Tensor out;                      ///< [B, Hq, Lq, Dv], in the problem's dtype.
  std::optional<Tensor> lse = {};  ///< [B, Hq, Lq]: the natural log of the softmax's sum.
  Gradients gradients = {};        ///< Only for a problem with a dout.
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

/// An attention implementation. It never falls back to another one.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string name() const = 0;
  /// Where it runs: "cuda:<device name>", "host:<modelled architecture>" or "cpu".
  virtual std::string device() const = 0;
  /// Whether other code of the same name would have run on a GPU.
  virtual bool stands_in_for_gpu_code() const { return false; }
  virtual Profile profile() const = 0;
  /// Why it cannot run `problem`; nothing if it can.
  virtual std::optional<std::string> unsupported(const Problem& problem) = 0;
  /// The forward pass, whether or not the problem has a dout. May throw Unsupported or BackendCrash.
  virtual Outputs run(const Problem& problem) = 0;
  /// All three gradients for the problem's dout, given what run() returned for it. May throw likewise.
  virtual Gradients backward(const Problem& /*problem*/, const Outputs& /*forward*/) {
    throw Unsupported("it has no backward pass");
  }
};

}  // namespace attnparity
