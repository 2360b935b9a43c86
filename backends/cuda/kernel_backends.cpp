#include "backends/cuda/kernel_backends.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/kernel_call.hpp"
#include "backends/cuda/target.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/score/program.hpp"

namespace attnparity {
namespace {

enum class Kernel { flash, flex, math, eager };

struct KernelInfo {
  Kernel kernel;
  std::string_view name;
  std::string_view profile;

  bool is_fused() const { return kernel == Kernel::flash || kernel == Kernel::flex; }
};

constexpr std::array<KernelInfo, 4> kernel_infos{{{Kernel::flash, "flash", "fused"},
                                                  {Kernel::flex, "flex", "fused"},
                                                  {Kernel::math, "math", "exact"},
                                                  {Kernel::eager, "eager", "eager"}}};

KernelInfo kernel_named(std::string_view name) { return find_named("kernel", name, kernel_infos, &KernelInfo::name); }

/// Whether fp32 holds the factor, and its product with log2(e), to full precision.
bool fits_fp32(double factor) {
  return factor == 0 || (std::abs(factor) >= fp32_format.min_normal && std::abs(factor) <= fp32_format.max_finite / 2);
}

class KernelBackend final : public Backend {
 public:
  KernelBackend(const KernelInfo& info, std::shared_ptr<const KernelTarget> target, bool aligned)
      : info_(info), target_(std::move(target)), aligned_(aligned) {}

  std::string name() const override { return std::string(info_.name); }
  std::string device() const override { return target_->name(); }
  Profile profile() const override { return named_profile(info_.profile); }

  Features features() const override { return {"softcap", "bias", "alibi_slopes", "sinks", additive_score_mod}; }
  std::optional<std::string> obstacle(const Problem& problem) override {
    const DType dtype = problem.dtype();
    if (info_.is_fused() ? !is_16_bit_float(dtype) : dtype == DType::fp64) {
      return fmt::format("{} takes {} inputs, got {}", info_.name,
                         info_.is_fused() ? "bf16 and fp16" : "bf16, fp16 and fp32", dtype_name(dtype));
    }
    const Index widest = std::max(problem.shape().head_dim, problem.shape().value_dim);
    if (info_.is_fused() && widest > kernels::most_fused_dim) {
      return fmt::format("{} takes head dims up to {}, got {}", info_.name, kernels::most_fused_dim, widest);
    }
    for (const auto& [field, factor] :
         {std::pair{"scale", problem.scale()}, std::pair{"softcap", problem.terms().softcap.value_or(0)}}) {
      if (!fits_fp32(factor))
        return fmt::format("{} takes a {} within fp32's range, got {}", info_.name, field, factor);
    }
    return std::nullopt;
  }

  Outputs run(const Problem& problem) override {
    if (const auto reason = unsupported(problem)) throw Unsupported(*reason);
    const Problem with_bias = with_score_mod_as_bias(problem);
    KernelCall call(*target_, with_bias);
    switch (info_.kernel) {
      case Kernel::flash:
        target_->run_flash(call.fused_arguments(aligned_));
        break;
      case Kernel::flex:
        target_->run_flex(call.fused_arguments(aligned_));
        break;
      case Kernel::math:
        target_->run_math(call.math_arguments(DType::fp32));
        break;
      case Kernel::eager:
        target_->run_math(call.math_arguments(problem.dtype()));
        break;
    }
    return call.outputs();
  }

  Gradients backward(const Problem& problem, const Outputs& forward) override {
    if (const auto reason = unsupported(problem)) throw Unsupported(*reason);
    const Problem with_bias = with_score_mod_as_bias(problem);
    KernelCall call(*target_, with_bias);
    if (info_.is_fused()) {
      const auto steps =
          info_.kernel == Kernel::flash || aligned_ ? kernels::ScoreSteps::flash : kernels::ScoreSteps::flex;
      target_->run_fused_backward(call.fused_backward_arguments(steps, forward));
    } else {
      target_->run_math_backward(
          call.math_backward_arguments(info_.kernel == Kernel::eager ? problem.dtype() : DType::fp32));
    }
    return call.gradients();
  }

 private:
  KernelInfo info_;
  std::shared_ptr<const KernelTarget> target_;
  bool aligned_;
};

const Gpu& current_gpu() {
  static const Gpu gpu = find_gpu();
  return gpu;
}

std::shared_ptr<const KernelTarget> choose_target(const KernelOptions& options) {
  if (options.device == DeviceChoice::host_sm80) return host_target(Architecture::sm80);
  if (options.device != DeviceChoice::host) {
    const Gpu& gpu = current_gpu();
    if (gpu.target) return gpu.target;
    if (options.device == DeviceChoice::cuda) {
      throw InputError(fmt::format("device cuda needs a usable GPU: {}", gpu.unavailable));
    }
  }
  return host_target(Architecture::sm90);
}

}  // namespace

std::unique_ptr<Backend> make_kernel_backend(std::string_view name, std::shared_ptr<const KernelTarget> target,
                                             bool aligned) {
  return std::make_unique<KernelBackend>(kernel_named(name), std::move(target), aligned);
}

std::unique_ptr<Backend> make_kernel_backend(std::string_view name, const KernelOptions& options) {
  return make_kernel_backend(name, choose_target(options), options.aligned);
}

bool is_own_kernel(std::string_view name) { return std::ranges::count(kernel_infos, name, &KernelInfo::name) > 0; }

std::optional<std::string> unusable_gpu() {
  if (current_gpu().target || !has_gpu()) return std::nullopt;
  return fmt::format("This machine's GPU cannot be used, so attnparity's kernels run on the host: {}.",
                     current_gpu().unavailable);
}

}  // namespace attnparity
