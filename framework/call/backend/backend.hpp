#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "framework/call/backend/features.hpp"
#include "framework/call/backend/outputs.hpp"
#include "framework/call/backend/profile.hpp"

namespace attnparity::inline call {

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

/// An attention implementation. It never falls back to another one. It computes on Problem::stored(), and its results
/// are padded: see padded_result().
class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string name() const = 0;
  /// Where it runs: "cuda:<device name>", "host:<modelled architecture>" or "cpu".
  virtual std::string device() const = 0;
  /// Whether other code of the same name would have run on a GPU.
  virtual bool stands_in_for_gpu_code() const { return false; }
  virtual Profile profile() const = 0;
  /// Whether nobody chose that profile, so that a call may have another default.
  virtual bool has_default_profile() const { return false; }
  Profile profile_for(const Problem& problem) const {
    return has_default_profile() && is_fp8(problem.stored().q.dtype()) ? default_profile(problem) : profile();
  }
  virtual Features features() const { return {}; }
  /// What else keeps it from running `problem`, such as a dtype or a size.
  virtual std::optional<std::string> obstacle(const Problem& /*problem*/) { return std::nullopt; }
  /// Why it cannot run `problem`; nothing if it can.
  std::optional<std::string> unsupported(const Problem& problem) {
    const auto reason = obstacle(problem);
    return reason ? reason : undeclared_features(problem, features());
  }
  /// The forward pass, whether or not the problem has a dout. May throw Unsupported or BackendCrash.
  virtual Outputs run(const Problem& problem) = 0;
  /// All three gradients for the problem's dout, given what run() returned for it. May throw likewise.
  virtual Gradients backward(const Problem& /*problem*/, const Outputs& /*forward*/) {
    throw Unsupported("it has no backward pass");
  }
};

}  // namespace attnparity::inline call
