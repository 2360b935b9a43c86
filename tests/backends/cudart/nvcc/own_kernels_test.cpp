// This program's GPU is the stand-in, so our kernels' device code runs on the PTX machine.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "backends/cuda/selftest.hpp"
#include "backends/cudart/runtime.hpp"
#include "framework/base/io/tensor_file.hpp"
#include "framework/call/mask/expression.hpp"

namespace attnparity {
namespace {

std::shared_ptr<const KernelTarget> machine(simt::TensorCore tensor_core) {
  cudart::with_runtime([&](cudart::Runtime& runtime) { runtime.options.tensor_core = tensor_core; });
  const Gpu gpu = find_gpu();
  REQUIRE(gpu.unavailable.empty());
  return gpu.target;
}

TEST_CASE("our kernels' PTX gives the bits of the fibers in every case of the selftest") {
  const auto cases = compare_targets(machine(simt::TensorCore::a100), host_target(Architecture::sm80));
  CHECK(cases.size() == 60);
  for (const SelftestCase& result : cases) {
    CAPTURE(result.backend, result.problem, result.error, result.differing);
    CHECK((result.error.empty() && result.elements > 0 && result.differing == 0));
  }
}

TEST_CASE("with the H100's arithmetic, our kernels' PTX gives the bits that an H100 recorded") {
  const std::string recording = GENERATE("causal_bf16", "window_fp16");
  const std::string name = GENERATE("flash", "flex", "math");
  CAPTURE(recording, name);
  const TensorFile file = read_tensor_file(RECORDED "/" + recording + ".safetensors");
  const auto saved = [&](const std::string& tensor) { return std::get<Tensor>(file.tensors.at(tensor)); };
  const MaskShape shape{1, 1, saved("q").size(2), saved("k").size(2)};
  const Problem problem(saved("q"), saved("k"), saved("v"), expression_mask(shape, file.metadata.at("mask")));

  const auto backend = make_kernel_backend(name, machine(simt::TensorCore::h100), /*aligned=*/false);
  Outputs outputs = backend->run(problem);
  if (file.tensors.contains("dout")) outputs.gradients = backend->backward(problem.with_dout(saved("dout")), outputs);
  outputs.lse.reset();
  for_each_tensor(outputs, [&](const TensorId& id, const Tensor& result) {
    CAPTURE(id.name());
    CHECK(bit_identical(result, saved(id.name() + "." + name)));
  });
}

}  // namespace
}  // namespace attnparity
