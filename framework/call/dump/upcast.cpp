#include "framework/call/dump/upcast.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/base/tensor/values.hpp"
#include "framework/call/storage/padding.hpp"
#include "framework/call/storage/pages.hpp"

namespace attnparity::inline call {
namespace {

bool holds_only(const Tensor& tensor, DType dtype) {
  const FloatFormat format = float_format(dtype);
  return tensor.dtype() == dtype ||
         every_value(tensor, [&](double x) { return std::isnan(x) || round_to(x, format) == x; });
}

/// Whether `tensor` was rounded to `dtype`. Zeros, small integers and a few lucky values fit it without that, so only
/// distinct values that need its last bit count. The likeliest luck is an fp16 value that is also bf16, 1 in 8, and
/// 8^-7 is below the judge's own chance of a false alarm, 1e-6.
bool was_rounded_to(const Tensor& tensor, DType dtype) {
  constexpr std::size_t witnesses_needed = 7;
  if (!holds_only(tensor, dtype)) return false;
  std::set<double> witnesses;
  return !every_value(tensor, [&](double x) {
    if (std::fmod(std::abs(x) / ulp(x, float_format(dtype)), 2) == 1) witnesses.insert(std::abs(x));
    return witnesses.size() < witnesses_needed;
  });
}

bool inputs_hold_only(const CallTensors& tensors, DType dtype) {
  const Resolved& call = tensors.call;
  return std::ranges::all_of(operand_fields, [&](const OperandField& field) {
    const Tensor& input = call.operands.*field.tensor;
    if (is_quantised(input.dtype()) || input.dtype() == dtype) return true;
    return holds_only(is_paged(call.operands.storage, field.tokens) ? padded(call, field.tokens, input) : input, dtype);
  });
}

/// Narrow inputs alone prove nothing: fp32 kernels are often given them. An output that kept its own narrow dtype
/// proves nothing beside others that did not, since the file's format did not force the upcast.
bool outputs_show(const CallTensors& tensors, DType dtype) {
  const auto kept = [&](const SavedOutput& output) { return output.outputs.out.dtype() == dtype; };
  if (tensors.outputs.empty()) return false;
  return std::ranges::all_of(tensors.outputs, kept) ||
         std::ranges::any_of(tensors.outputs, [&](const SavedOutput& output) {
           return !kept(output) && was_rounded_to(output.outputs.out, dtype);
         });
}

void convert(CallTensors& tensors, DType dtype) {
  const auto narrow = [&](Tensor& tensor) {
    if (size_bytes(tensor.dtype()) > size_bytes(dtype)) tensor = converted_if_exact(tensor, dtype);
  };
  Resolved& call = tensors.call;
  for (const OperandField& field : operand_fields) {
    Tensor& input = call.operands.*field.tensor;
    if (is_quantised(input.dtype()) || input.dtype() == dtype) continue;
    input = is_paged(call.operands.storage, field.tokens) ? copy_of_pool(call, input, dtype)
                                                          : converted_if_exact(input, dtype);
  }
  call.operands.dtype = dtype;
  for (SavedOutput& output : tensors.outputs) {
    for_each_tensor(output.outputs, [&](const TensorId& id, Tensor& tensor) {
      // Most 16-bit kernels return the LSE in fp32.
      if (id != Role::lse || was_rounded_to(tensor, dtype)) narrow(tensor);
    });
  }
}

/// One output never sets another's budget: those with wider values are not taken for 16-bit kernels.
std::string keep_wide_outputs(CallTensors& converted) {
  std::vector<std::string> wider;
  for (SavedOutput& output : converted.outputs) {
    if (size_bytes(output.outputs.out.dtype()) <= size_bytes(converted.call.operands.dtype)) continue;
    if (converted.call.operands.dtype == DType::fp32) continue;  // Nothing is judged as fp64.
    output.wider_dtype = DType::fp32;
    wider.push_back(output.backend);
  }
  if (wider.empty()) return "";
  return fmt::format(" (but for {}, which is held to fp32 unless you give --dtype {})", listed(wider),
                     dtype_name(converted.call.operands.dtype));
}

void guess_dtype(CallTensors& tensors) {
  const DType stored = tensors.call.operands.dtype;
  std::vector<std::string> possible;
  // bf16 comes first: most of its values are fp16's too, while few of fp16's are its.
  for (const DType dtype : {DType::bf16, DType::fp16, DType::fp32}) {
    if (size_bytes(dtype) >= size_bytes(stored) || !inputs_hold_only(tensors, dtype)) continue;
    if (outputs_show(tensors, dtype)) {
      convert(tensors, dtype);
      tensors.doubts.notes.push_back(
          fmt::format("assumed {0}: q, k and v are stored as {1}, but they and the output hold only {0} values{2}. If "
                      "the kernel ran in {1}, give --dtype {1}",
                      dtype_name(dtype), dtype_name(stored), keep_wide_outputs(tensors)));
      return;
    }
    possible.emplace_back(dtype_name(dtype));
  }
  if (possible.empty()) return;
  tensors.doubts.notes.push_back(
      fmt::format("q, k and v hold only {0} values, but no output shows a {0} kernel, so they are taken as the "
                  "{1} that they are stored in. If the kernel ran in {0}, give --dtype {0}",
                  possible.front(), dtype_name(stored)));
}

}  // namespace

Tensor converted_if_exact(const Tensor& tensor, DType dtype) {
  return holds_only(tensor, dtype) ? tensor.unbroadcast().to(dtype).broadcast_to(tensor.shape()) : tensor;
}

void restore_dtype(CallTensors& tensors, std::optional<DType> given) {
  if (!given) {
    guess_dtype(tensors);
  } else if (is_fp8(*given)) {
    throw InputError(
        fmt::format("the dtype is what the kernel returns: bf16, fp16 or fp32, got {0}. Save {0} inputs as they are",
                    dtype_name(*given)));
  } else if (inputs_hold_only(tensors, *given)) {
    convert(tensors, *given);
  } else {
    throw InputError(
        fmt::format("the dtype is given as {0}, but q, k or v holds values that {0} lacks: save the inputs "
                    "as the kernel got them, after any cast",
                    dtype_name(*given)));
  }
  if (tensors.dout) tensors.dout = converted_if_exact(*tensors.dout, tensors.call.operands.dtype);
}

}  // namespace attnparity::inline call
