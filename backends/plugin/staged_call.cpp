#include "backends/plugin/staged_call.hpp"

#include <algorithm>
#include <limits>
#include <memory>

#include "backends/backward_inputs.hpp"
#include "backends/plugin/mask_form.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/block_mask.hpp"
#include "framework/call/mask/dense.hpp"

namespace attnparity {
namespace {

constexpr Index alignment_bytes = 256;  // That of a CUDA allocation.

ap_dtype abi_dtype(DType dtype) {
  switch (dtype) {
    case DType::bf16:
      return AP_BF16;
    case DType::fp16:
      return AP_FP16;
    case DType::fp32:
      return AP_FP32;
    case DType::fp64:
      return AP_FP64;
    case DType::boolean:
      return AP_BOOL;
    case DType::i32:
      return AP_I32;
    case DType::i64:
      return AP_I64;
    default:
      throw std::logic_error("the plugin interface has no " + std::string(dtype_name(dtype)));
  }
}

/// Of the score terms and the LSE.
DType wide_dtype(const Problem& problem) { return problem.dtype() == DType::fp64 ? DType::fp64 : DType::fp32; }

Index item_bytes(const Tensor& tensor) { return static_cast<Index>(size_bytes(tensor.dtype())); }

}  // namespace

std::span<std::byte> StagedCall::Piece::bytes() const {
  const auto [begin, end] = tensor.extent();
  return {tensor.bytes() + begin * item_bytes(tensor), tensor.bytes() + end * item_bytes(tensor)};
}

StagedCall::StagedCall(const Problem& problem, std::uint32_t backend, std::uint64_t capabilities) {
  place_inputs(problem, backend, capabilities);
  request_.outputs_offset_bytes = request_.size_bytes;
  outputs_.out = place_output(request_.call.out, problem.dtype(), problem.shape().out_dims());
  if ((capabilities & AP_CAN_LSE) != 0) {
    outputs_.lse = place_output(request_.call.lse, wide_dtype(problem), problem.shape().lse_dims());
  }
}

StagedCall::StagedCall(const Problem& problem, const Outputs& forward, std::uint32_t backend,
                       std::uint64_t capabilities) {
  const bool has_lse = (capabilities & AP_CAN_LSE) != 0;
  require_backward_inputs(problem, forward, has_lse);
  ap_gradients& gradients = request_.gradients;
  gradients.struct_size = sizeof gradients;
  place_inputs(problem, backend, capabilities);
  place(request_.call.out, forward.out.contiguous());
  if (has_lse) place(request_.call.lse, forward.lse->to(wide_dtype(problem)).contiguous());
  place(gradients.dout, problem.dout()->contiguous());
  request_.outputs_offset_bytes = request_.size_bytes;
  outputs_.gradients = {place_output(gradients.dq, problem.dtype(), problem.q().shape()),
                        place_output(gradients.dk, problem.dtype(), problem.k().shape()),
                        place_output(gradients.dv, problem.dtype(), problem.v().shape())};
}

void StagedCall::place_inputs(const Problem& problem, std::uint32_t backend, std::uint64_t capabilities) {
  ap_call& call = request_.call;
  request_.backend = backend;
  call.struct_size = sizeof call;
  call.threads = thread_count();
  place(call.q, problem.q());  // Some kernels write their output over it.
  place(call.k, problem.k(), "k");
  place(call.v, problem.v(), "v");
  place_mask(problem.mask(), capabilities);
  place_terms(problem.terms(), wide_dtype(problem));
}

Tensor StagedCall::place_output(ap_tensor& field, DType dtype, const Dims& shape) {
  Tensor output = Tensor::full(dtype, shape, std::numeric_limits<double>::quiet_NaN());
  place(field, output);
  return output;
}

void StagedCall::place(ap_tensor& field, const Tensor& tensor, std::string_view read_only_name) {
  field.dtype = abi_dtype(tensor.dtype());
  field.rank = tensor.rank();
  const Dims dense_strides = row_major_strides(tensor.shape());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    field.shape[axis] = tensor.size(axis);
    // The stride of an axis of size 1 can be anything here, but kernels check it like any other.
    field.stride_elems[axis] = tensor.size(axis) == 1 ? dense_strides[axis] : tensor.stride(axis);
  }
  Piece& piece = pieces_.emplace_back(Piece{tensor, request_.size_bytes + guard_bytes, 0, read_only_name});
  const Index end_bytes = piece.offset_bytes + std::ssize(piece.bytes());
  request_.size_bytes = round_up(end_bytes + guard_bytes, alignment_bytes);
  piece.guard_after_bytes = request_.size_bytes - end_bytes;
  const auto fields = protocol::tensors_of(request_);
  const auto slot = std::ranges::find(fields, &field) - fields.begin();
  request_.offsets_bytes.at(slot) = piece.offset_bytes + (tensor.bytes() - piece.bytes().data());
}

void StagedCall::place_mask(const Mask& mask, std::uint64_t capabilities) {
  const MaskShape& shape = mask.shape();
  ap_mask& form = request_.call.mask;
  form = mask_form(mask, capabilities).value();
  if (form.kind == AP_MASK_BLOCKS) place_block_mask(mask);
  if (form.kind == AP_MASK_DENSE) {
    place(form.dense, dense_mask(mask).broadcast_to({shape.batch, shape.heads, shape.q_len, shape.kv_len}),
          "mask.dense");
  }
}

void StagedCall::place_block_mask(const Mask& mask) {
  static_assert(sizeof(BlockMask::Block) == 2 * sizeof(std::int32_t) && BlockMask::full == -1);
  static_assert(sizeof(TileBits) == mask_tile * mask_tile / 8);
  const auto sparse = std::make_shared<BlockMask>(block_mask(mask));
  const auto view = [&](void* data, DType dtype, const Dims& shape) {
    return Tensor(sparse, data, dtype, shape, row_major_strides(shape));
  };
  // The end of one head's last row is the beginning of the next head's first.
  const Dims row_strides{sparse->row(1, 0, 0), sparse->row(0, 1, 0), 1};
  const Dims row_shape{mask.shape().batch, mask.shape().heads, sparse->q_tiles + 1};
  ap_mask& form = request_.call.mask;
  form.tile = mask_tile;
  place(form.row_begin, Tensor(sparse, sparse->row_begin.data(), DType::i64, row_shape, row_strides), "mask.row_begin");
  place(form.blocks, view(sparse->blocks.data(), DType::i32, {std::ssize(sparse->blocks), 2}), "mask.blocks");
  place(form.bitmaps,
        view(sparse->bitmaps.data(), DType::i64, {std::ssize(sparse->bitmaps), mask_tile, mask_tile / 64}),
        "mask.bitmaps");
  form.bitmaps.dtype = AP_U64;
}

void StagedCall::place_terms(const ScoreTerms& terms, DType dtype) {
  ap_call& call = request_.call;
  call.scale = *terms.scale;
  call.softcap = terms.softcap.value_or(0);
  if (terms.alibi_slopes) place(call.alibi_slopes, terms.alibi_slopes->to(dtype).contiguous(), "alibi_slopes");
  if (terms.bias) {
    place(call.bias, terms.bias->unbroadcast().to(dtype).contiguous().broadcast_to(terms.bias->shape()), "bias");
  }
  if (terms.sinks) place(call.sinks, terms.sinks->to(dtype).contiguous(), "sinks");
}

}  // namespace attnparity
