// LibTorch's scaled_dot_product_attention as a plugin, one backend per kernel. Each call turns the other kernels off,
// so a case that PyTorch would hand to another one is refused, in PyTorch's words.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/_scaled_dot_product_flash_attention.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <attnparity/plugin.h>

#include <array>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>

namespace {

using Kernel = at::SDPBackend;

at::ScalarType scalar_type(ap_dtype dtype) {
  switch (dtype) {
    case AP_BF16:
      return at::kBFloat16;
    case AP_FP16:
      return at::kHalf;
    case AP_FP32:
      return at::kFloat;
    case AP_FP64:
      return at::kDouble;
    case AP_BOOL:
      return at::kBool;
    default:
      throw std::invalid_argument("unexpected dtype " + std::to_string(dtype));
  }
}

at::Device device_of(const ap_call& call) {
  return call.device == AP_CUDA ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(call.device_index)) : at::kCPU;
}

at::Tensor view(const ap_call& call, const ap_tensor& tensor) {
  const auto rank = static_cast<std::size_t>(tensor.rank);
  return at::from_blob(tensor.data, at::IntArrayRef(tensor.shape, rank), at::IntArrayRef(tensor.stride_elems, rank),
                       at::TensorOptions(scalar_type(tensor.dtype)).device(device_of(call)));
}

/// With size 1 along the batch and heads where it does not vary, so that nothing made from it is repeated there.
at::Tensor unbroadcast(at::Tensor tensor) {
  for (const int axis : {0, 1}) {
    if (tensor.stride(axis) == 0) tensor = tensor.narrow(axis, 0, 1);
  }
  return tensor;
}

/// i - j, as [1, 1, Lq, Lk].
at::Tensor query_minus_key(const ap_call& call) {
  const auto options = at::TensorOptions(at::kLong).device(device_of(call));
  return at::arange(call.q.shape[2], options).view({1, 1, -1, 1}).sub(at::arange(call.k.shape[2], options));
}

/// The bias and ALiBi together. They arrive in fp32 or wider and stay so: q's dtype would add a rounding.
std::optional<at::Tensor> additive_terms(const ap_call& call) {
  std::optional<at::Tensor> terms;
  if (call.bias.rank > 0) terms = unbroadcast(view(call, call.bias));
  if (call.alibi_slopes.rank == 0) return terms;
  const at::Tensor distance = query_minus_key(call).add(call.k.shape[2] - call.q.shape[2]).abs();
  const at::Tensor alibi = view(call, call.alibi_slopes).neg().unsqueeze(2).unsqueeze(3).mul(distance);
  return terms ? terms->add(alibi) : alibi;
}

at::Tensor hide(const at::Tensor& terms, const at::Tensor& visible) {
  return terms.where(visible, -std::numeric_limits<double>::infinity());
}

/// The arguments of scaled_dot_product_attention.
struct Arguments {
  at::Tensor q;
  at::Tensor k;
  at::Tensor v;
  double scale;
  bool enable_gqa;
  bool is_causal = false;
  std::optional<at::Tensor> attn_mask = {};
};

Arguments arguments_of(const ap_call& call) {
  Arguments arguments{view(call, call.q), view(call, call.k), view(call, call.v), call.scale,
                      call.q.shape[1] != call.k.shape[1]};
  const std::optional<at::Tensor> terms = additive_terms(call);
  if (call.mask.kind == AP_MASK_DENSE) {
    const at::Tensor visible = unbroadcast(view(call, call.mask.dense));
    arguments.attn_mask = terms ? hide(*terms, visible) : visible;
  } else if (call.mask.kind == AP_MASK_CAUSAL && terms) {
    arguments.attn_mask = hide(*terms, query_minus_key(call).ge(0));  // SDPA does not take is_causal with a mask.
  } else {
    arguments.is_causal = call.mask.kind == AP_MASK_CAUSAL;
    arguments.attn_mask = terms;
  }
  return arguments;
}

/// PyTorch says in warnings why it cannot use a kernel: a heading for each, then the reasons.
class Objections final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    const std::string& line = warning.msg();
    const bool is_reason =
        line.find("not used because") == std::string::npos && line.find("runtime disabled") == std::string::npos;
    if (is_reason) text += (text.empty() ? "" : " ") + line;
  }

  std::string text;
};

/// The fused CUDA kernels load 16 bytes at a time. PyTorch does not check that, and they fault or give NaN.
bool is_misaligned(const at::Tensor& x) {
  constexpr std::int64_t vector_bytes = 16;
  if (reinterpret_cast<std::uintptr_t>(x.data_ptr()) % vector_bytes != 0) return true;
  if (x.size(3) * x.element_size() % vector_bytes != 0) return false;  // Such rows are padded, or refused.
  for (const int axis : {0, 1, 2}) {
    if (x.size(axis) > 1 && x.stride(axis) * x.element_size() % vector_bytes != 0) return true;
  }
  return false;
}

/// Turns every other kernel off. Returns why PyTorch will not use this one; nothing if it will.
std::optional<std::string> force(Kernel kernel, const Arguments& in) {
  at::Context& context = at::globalContext();
  context.setSDPUseMath(kernel == Kernel::math);
  context.setSDPUseFlash(kernel == Kernel::flash_attention);
  context.setSDPUseMemEfficient(kernel == Kernel::efficient_attention);
  context.setSDPUseCuDNN(kernel == Kernel::cudnn_attention);
  // Left on, it ends the search with "Invalid backend", before any reason is given.
  context.setSDPUseOverrideable(false);
  Objections objections;
  const c10::WarningUtils::WarningHandlerGuard guard(&objections);
  try {
    const auto choice = at::_fused_sdp_choice(in.q, in.k, in.v, in.attn_mask, 0, in.is_causal, in.scale, in.enable_gqa);
    if (choice == static_cast<std::int64_t>(kernel)) return std::nullopt;
    return "PyTorch would run another kernel";
  } catch (const c10::Error& error) {
    return objections.text.empty() ? error.what_without_backtrace() : objections.text;
  }
}

struct Result {
  at::Tensor out;
  at::Tensor lse = {};
};

// SDPA drops the LSE, so the two flash kernels are called directly, with the preparation that SDPA gives them.

Result cpu_flash(Arguments in) {
  if (in.attn_mask && in.attn_mask->scalar_type() == at::kBool) in.attn_mask = hide(in.q.new_zeros({}), *in.attn_mask);
  const auto [out, lse] =
      at::_scaled_dot_product_flash_attention_for_cpu(in.q, in.k, in.v, 0, in.is_causal, in.attn_mask, in.scale);
  return {out, lse};
}

Result cuda_flash(const Arguments& in) {
  const std::int64_t dim = in.q.size(3);
  const auto padded = [&](const at::Tensor& x) { return dim % 8 == 0 ? x : at::constant_pad_nd(x, {0, 8 - dim % 8}); };
  const auto results = at::_scaled_dot_product_flash_attention(padded(in.q), padded(in.k), padded(in.v), 0.0,
                                                               in.is_causal, /*return_debug_mask=*/false, in.scale);
  return {std::get<0>(results).narrow(3, 0, dim), std::get<1>(results)};
}

Result attend(Kernel kernel, const Arguments& in) {
  if (kernel == Kernel::flash_attention) return in.q.is_cuda() ? cuda_flash(in) : cpu_flash(in);
  return {at::scaled_dot_product_attention(in.q, in.k, in.v, in.attn_mask, 0, in.is_causal, in.scale, in.enable_gqa)};
}

ap_status answer(ap_status status, const std::string& text, ap_message* message) {
  text.copy(message->text, sizeof message->text - 1);
  return status;
}

/// Runs the kernel, if PyTorch will, and hands its arguments and result to `finish`. No exception leaves.
template <class Finish>
ap_status run(Kernel kernel, const ap_call& call, bool with_autograd, ap_message* message, Finish finish) {
  try {
    at::set_num_threads(call.threads);
    const Arguments arguments = arguments_of(call);
    for (const at::Tensor& input : {arguments.q, arguments.k, arguments.v}) input.requires_grad_(with_autograd);
    if (const auto objection = force(kernel, arguments)) return answer(AP_UNSUPPORTED, *objection, message);
    if (call.device == AP_CUDA && kernel != Kernel::math &&
        (is_misaligned(arguments.q) || is_misaligned(arguments.k) || is_misaligned(arguments.v))) {
      return answer(AP_UNSUPPORTED, "the rows of q, k and v must be aligned to 16 bytes", message);
    }
    finish(arguments, attend(kernel, arguments));
    return AP_OK;
  } catch (const c10::Error& error) {
    return answer(AP_ERROR, error.what_without_backtrace(), message);
  } catch (const std::exception& error) {
    return answer(AP_ERROR, error.what(), message);
  }
}

template <Kernel kernel>
ap_status forward(const ap_call* call, ap_message* message) {
  return run(kernel, *call, /*with_autograd=*/false, message, [&](const Arguments&, const Result& result) {
    view(*call, call->out).copy_(result.out);
    if (call->lse.rank > 0) view(*call, call->lse).copy_(result.lse);
  });
}

/// Autograd needs the graph of a forward pass, so that is run again.
template <Kernel kernel>
ap_status backward(const ap_call* call, const ap_gradients* gradients, ap_message* message) {
  return run(kernel, *call, /*with_autograd=*/true, message, [&](const Arguments& in, const Result& result) {
    result.out.backward(view(*call, gradients->dout));
    view(*call, gradients->dq).copy_(in.q.grad());
    view(*call, gradients->dk).copy_(in.k.grad());
    view(*call, gradients->dv).copy_(in.v.grad());
  });
}

// SDPA has no softcap and no sinks, and a torch tensor no negative strides. Its fused CUDA kernels take an additive
// term only in q's dtype, a rounding that no profile allows them.
constexpr std::uint64_t common = AP_CAN_BF16 | AP_CAN_FP16 | AP_CAN_GQA | AP_CAN_UNEQUAL_LENGTHS | AP_CAN_STRIDES |
                                 AP_CAN_INNER_STRIDE | AP_CAN_CAUSAL_TOP_LEFT | AP_CAN_SCALE;
constexpr std::uint64_t general = common | AP_CAN_FP32 | AP_CAN_FP64 | AP_CAN_DENSE_MASK | AP_CAN_ALIBI | AP_CAN_BIAS;
constexpr std::uint64_t masked = common | AP_CAN_UNEQUAL_DIMS | AP_CAN_DENSE_MASK;

template <Kernel kernel>
constexpr ap_backend backend(const char* name, ap_device device, const char* profile, std::uint64_t capabilities) {
  return {sizeof(ap_backend), device, name, capabilities, forward<kernel>, profile, nullptr, nullptr,
          backward<kernel>,   0};
}

constexpr std::uint32_t host_backend_count = 2;
constexpr std::array backends{
    backend<Kernel::math>("torch-math", AP_HOST, "exact", general | AP_CAN_UNEQUAL_DIMS),
    backend<Kernel::flash_attention>("torch-flash", AP_HOST, "torch-cpu", general | AP_CAN_LSE),
    backend<Kernel::math>("torch-math", AP_CUDA, "exact", general | AP_CAN_UNEQUAL_DIMS),
    backend<Kernel::flash_attention>("torch-flash", AP_CUDA, "fused", common | AP_CAN_LSE),
    backend<Kernel::efficient_attention>("torch-efficient", AP_CUDA, "fused", masked | AP_CAN_FP32),
    backend<Kernel::cudnn_attention>("torch-cudnn", AP_CUDA, "fused", masked),
};

}  // namespace

const ap_plugin* attnparity_plugin() {
  static std::array<const ap_backend*, backends.size()> listed;
  for (std::size_t index = 0; index < backends.size(); ++index) listed[index] = &backends[index];
  const std::uint32_t count = at::hasCUDA() ? backends.size() : host_backend_count;
  static const ap_plugin plugin{AP_ABI_VERSION, sizeof(ap_plugin), count, listed.data()};
  return &plugin;
}
