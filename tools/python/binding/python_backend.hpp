#pragma once

#include <fmt/format.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>

#include "framework/base/core/error.hpp"
#include "framework/runs/gate/gate.hpp"

namespace attnparity::python {

namespace nb = nanobind;

/// A `Kernel` of gating/kernel.py, which must outlive it. It is made with the GIL, and called without.
class PythonBackend final : public Backend {
 public:
  PythonBackend(nb::handle kernel, std::string name, Profile profile, bool has_default_profile)
      : kernel_(kernel),
        name_(std::move(name)),
        device_(nb::cast<std::string>(kernel.attr("device_name")())),
        features_(nb::cast<Features>(kernel.attr("features"))),
        profile_(std::move(profile)),
        has_default_profile_(has_default_profile),
        fatal_case_(nb::cast<std::optional<std::string>>(kernel.attr("seen").attr("fatal_case"))) {}

  std::string name() const override { return name_; }
  std::string device() const override { return device_; }
  Profile profile() const override { return profile_; }
  bool has_default_profile() const override { return has_default_profile_; }

  Features features() const override { return features_; }
  std::optional<std::string> obstacle(const Problem& /*problem*/) override {
    if (!fatal_case_) return std::nullopt;
    return fmt::format("it was not run, as the crash in case '{}' left the device unusable", *fatal_case_);
  }

  // The results are copied, since the function may reuse their memory in its next call.

  Outputs run(const Problem& problem) override {
    const auto [out, lse] = call<std::pair<Tensor, std::optional<Tensor>>>("forward", problem, causal_beside_mask_);
    return {out.clone(), lse ? std::optional(lse->clone()) : std::nullopt};
  }

  Gradients backward(const Problem& /*problem*/, const Outputs& /*forward*/) override {
    const auto [dq, dk, dv] = call<std::array<Tensor, 3>>("backward");
    return {dq.clone(), dk.clone(), dv.clone()};
  }

  void begin_case(const GateCase& item) {
    case_ = item.name;
    causal_beside_mask_ = item.has_causal_beside_mask;
    const nb::gil_scoped_acquire gil;
    kernel_.attr("begin_case")(case_, origin_of(case_), static_cast<bool>(item.make_earlier));
  }
  /// The case after which the device failed every call, as a GPU does after an illegal or misaligned access.
  const std::optional<std::string>& fatal_case() const { return fatal_case_; }

 private:
  /// KeyboardInterrupt passes through. SystemExit must not, or a function could end the gate with status 0.
  template <class Value, class... Arguments>
  Value call(const char* method, const Arguments&... arguments) {
    const nb::gil_scoped_acquire gil;
    try {
      return nb::cast<Value>(kernel_.attr(method)(nb::cast(arguments, nb::rv_policy::copy)...));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception) && !error.matches(PyExc_SystemExit)) throw;
      const auto [is_refusal, reason] = nb::cast<std::pair<bool, std::string>>(kernel_.attr("explain")(error.value()));
      if (!nb::cast<bool>(kernel_.attr("device_works")()))
        kernel_.attr("seen").attr("fatal_case") = fatal_case_.emplace(case_);
      if (!fatal_case_ && is_refusal) throw Unsupported(reason);
      throw BackendCrash(reason);
    }
  }

  nb::handle kernel_;
  std::string name_;
  std::string device_;
  Features features_;
  Profile profile_;
  bool has_default_profile_;
  std::string case_;
  bool causal_beside_mask_ = false;
  std::optional<std::string> fatal_case_;
};

}  // namespace attnparity::python
