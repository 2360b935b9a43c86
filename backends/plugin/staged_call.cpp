#include "backends/plugin/staged_call.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <memory>

#include "backends/backward_inputs.hpp"
#include "backends/plugin/mask_form.hpp"
#include "framework/base/core/parallel.hpp"
#include "framework/call/mask/block_mask.hpp"
#include "framework/call/mask/dense.hpp"
#include "framework/call/storage/pages.hpp"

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
    case DType::e4m3:
      return AP_E4M3;
    case DType::e5m2:
      return AP_E5M2;
    case DType::i8:
      return AP_I8;
    default:
      throw std::logic_error("the plugin interface has no " + std::string(dtype_name(dtype)));
  }
}

/// Of the score terms, the descales and the LSE.
DType wide_dtype(const Problem& problem) { return problem.dtype() == DType::fp64 ? DType::fp64 : DType::fp32; }

Index item_bytes(const Tensor& tensor) { return static_cast<Index>(size_bytes(tensor.dtype())); }

std::span<std::byte> reach_of(const Tensor& tensor) {
  const auto [begin, end] = tensor.extent();
  return {tensor.bytes() + begin * item_bytes(tensor), tensor.bytes() + end * item_bytes(tensor)};
}

/// Ascending, with those that touch joined.
std::vector<protocol::Span> joined_spans(std::vector<protocol::Span> spans) {
  std::ranges::sort(spans, {}, &protocol::Span::offset_bytes);
  std::vector<protocol::Span> joined;
  for (const protocol::Span& span : spans) {
    if (joined.empty() || joined.back().end_bytes() < span.offset_bytes) joined.push_back(span);
    joined.back().size_bytes = std::max(joined.back().size_bytes, span.end_bytes() - joined.back().offset_bytes);
  }
  return joined;
}

/// A page is taken apart along each axis that steps over other pages, as the heads of some pools do.
void add_spans(const StagedCall::Piece& pool, const Tensor& page, std::vector<protocol::Span>& spans) {
  for (int axis = 1; axis < page.rank(); ++axis) {
    if (page.size(axis) == 1 || std::abs(page.stride(axis)) <= std::abs(pool.tensor.stride(0))) continue;
    for (Index i = 0; i < page.size(axis); ++i) add_spans(pool, page.sliced(axis, i, i + 1), spans);
    return;
  }
  const std::span<std::byte> bytes = reach_of(page);
  spans.push_back({pool.offset_bytes + (bytes.data() - pool.bytes().data()), std::ssize(bytes)});
}

void keep_only_pages(StagedCall::Piece& pool, const std::vector<Index>& pages) {
  if (std::ssize(pages) == pool.tensor.size(0)) return;
  std::vector<protocol::Span> spans;
  for (const Index page : pages) add_spans(pool, pool.tensor.sliced(0, page, page + 1), spans);
  pool.live = joined_spans(std::move(spans));
}

}  // namespace

std::span<std::byte> StagedCall::Piece::bytes() const { return reach_of(tensor); }

std::span<std::byte> StagedCall::Piece::bytes(const protocol::Span& part) const {
  return bytes().subspan(part.offset_bytes - offset_bytes, part.size_bytes);
}

StagedCall::StagedCall(const Problem& problem, std::uint32_t backend, const Declared& declared) {
  place_inputs(problem, backend, declared);
  request_.outputs_offset_bytes = request_.size_bytes;
  outputs_.out = place_output(request_.call.out, problem, Role::out);
  if ((declared.capabilities & AP_CAN_LSE) != 0) outputs_.lse = place_output(request_.call.lse, problem, Role::lse);
}

StagedCall::StagedCall(const Problem& problem, const Outputs& forward, std::uint32_t backend,
                       const Declared& declared) {
  const bool has_lse = (declared.capabilities & AP_CAN_LSE) != 0;
  require_backward_inputs(problem, forward, has_lse);
  ap_gradients& gradients = request_.gradients;
  gradients.struct_size = sizeof gradients;
  place_inputs(problem, backend, declared);
  place(request_.call.out, stored_result(problem, Role::out, forward.out).contiguous(), Access::writable);
  if (has_lse) {
    place(request_.call.lse, stored_result(problem, Role::lse, *forward.lse).to(wide_dtype(problem)).contiguous(),
          Access::writable);
  }
  place(gradients.dout, stored_result(problem, Role::out, *problem.dout()).contiguous(), Access::writable);
  request_.outputs_offset_bytes = request_.size_bytes;
  outputs_.gradients = {place_output(gradients.dq, problem, Role::dq), place_output(gradients.dk, problem, Role::dk),
                        place_output(gradients.dv, problem, Role::dv)};
}

std::vector<protocol::Span> StagedCall::spans_in_use() const {
  std::vector<protocol::Span> spans;
  for (const Piece& piece : pieces_) {
    spans.push_back({piece.offset_bytes - guard_bytes, guard_bytes});
    spans.insert(spans.end(), piece.live.begin(), piece.live.end());
    spans.push_back({piece.offset_bytes + std::ssize(piece.bytes()), piece.guard_after_bytes});
  }
  return joined_spans(std::move(spans));
}

void StagedCall::fill_outputs(std::byte fill) const {
  for (const Piece& piece : pieces_) {
    if (piece.offset_bytes >= request_.outputs_offset_bytes) std::ranges::fill(piece.bytes(), fill);
  }
}

Outputs StagedCall::outputs(const Problem& problem) const {
  Outputs outputs{padded_result(problem, Role::out, outputs_.out)};
  if (outputs_.lse) outputs.lse = padded_result(problem, Role::lse, *outputs_.lse);
  return outputs;
}

Gradients StagedCall::gradients(const Problem& problem) const {
  Gradients gradients;
  for (const GradientTensor& one : gradient_tensors) {
    gradients.*one.tensor = padded_result(problem, one.role, (outputs_.gradients.*one.tensor).value());
  }
  return gradients;
}

void StagedCall::place_inputs(const Problem& problem, std::uint32_t backend, const Declared& declared) {
  ap_call& call = request_.call;
  request_.backend = backend;
  call.struct_size = sizeof call;
  call.threads = thread_count();
  call.batch = problem.shape().batch;
  call.max_q_len = problem.shape().q_len;
  call.max_kv_len = problem.shape().kv_len;
  place_operands(problem);
  place_mask(problem.mask(), declared.capabilities);
  place_terms(problem.terms(), wide_dtype(problem));
  if (problem.dropout()) place_dropout(*problem.dropout(), declared.features);
}

void StagedCall::place_operands(const Problem& problem) {
  ap_call& call = request_.call;
  const Operands& stored = problem.stored();
  const Storage& storage = stored.storage;
  const auto place_operand = [&](const OperandField& field, ap_tensor& tensor, ap_tensor& descale) {
    const bool of_keys = field.tokens == Tokens::keys;
    // Some kernels write their output over q.
    place(tensor, stored.*field.tensor, of_keys ? Access::read_only : Access::writable);
    if (of_keys && storage.block_table) keep_only_pages(pieces_.back(), live_pages(problem.resolved()));
    if (!is_scaled(stored, field)) return;
    const Tensor ones = Tensor::full(DType::fp64, {problem.shape().batch, problem.shape().kv_heads}, 1);
    place(descale, (storage.*field.descale).value_or(ones).to(wide_dtype(problem)));
  };
  place_operand(operand_fields[0], call.q, call.q_descale);
  place_operand(operand_fields[1], call.k, call.k_descale);
  place_operand(operand_fields[2], call.v, call.v_descale);
  if (storage.cu_seqlens_q) place(call.cu_seqlens_q, *storage.cu_seqlens_q);
  if (storage.cu_seqlens_k) place(call.cu_seqlens_k, *storage.cu_seqlens_k);
  if (storage.block_table) place(call.block_table, *storage.block_table);
  if (storage.kv_lengths) place(call.kv_lengths, *storage.kv_lengths);
}

void StagedCall::place_dropout(const Dropout& dropout, std::uint64_t features) {
  ap_call& call = request_.call;
  call.dropout_p = dropout.p;
  call.dropout_seed = dropout.seed.value_or(0);
  if ((features & AP_FEATURE_DROPOUT_MASK) == 0) return;
  if (!dropout.kept) throw Unsupported("it needs a dropout mask, and the call has only a seed");
  const Tensor kept = dropout.kept->unbroadcast().to(DType::boolean).contiguous();
  place(call.dropout_mask, kept.broadcast_to(dropout.kept->shape()));
}

Tensor StagedCall::place_output(ap_tensor& field, const Problem& problem, Role role) {
  const DType dtype = role == Role::lse ? wide_dtype(problem) : problem.dtype();
  Tensor output = Tensor::full(dtype, stored_dims(problem, role), std::numeric_limits<double>::quiet_NaN());
  place(field, output, Access::writable);
  return output;
}

void StagedCall::place(ap_tensor& field, const Tensor& tensor, Access access) {
  field.dtype = abi_dtype(tensor.dtype());
  field.rank = tensor.rank();
  const Dims dense_strides = row_major_strides(tensor.shape());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    field.shape[axis] = tensor.size(axis);
    // The stride of an axis of size 1 can be anything here, but kernels check it like any other.
    field.stride_elems[axis] = tensor.size(axis) == 1 ? dense_strides[axis] : tensor.stride(axis);
  }
  Piece& piece = pieces_.emplace_back(Piece{tensor, request_.size_bytes + guard_bytes, 0});
  piece.live = {{piece.offset_bytes, std::ssize(piece.bytes())}};
  const Index end_bytes = piece.live.back().end_bytes();
  request_.size_bytes = round_up(end_bytes + guard_bytes, alignment_bytes);
  piece.guard_after_bytes = request_.size_bytes - end_bytes;
  const auto fields = protocol::tensors_of(request_);
  const auto slot = std::ranges::find(fields, &field, &protocol::NamedTensor::tensor) - fields.begin();
  request_.places.at(slot) = {piece.offset_bytes + (tensor.bytes() - piece.bytes().data()), piece.live.back(),
                              access == Access::read_only};
  if (access == Access::read_only) piece.read_only_name = fields.at(slot).name;
}

void StagedCall::place_mask(const Mask& mask, std::uint64_t capabilities) {
  ap_mask& form = request_.call.mask;
  const MaskForm found = mask_form(mask, capabilities).value();
  form = found.mask;
  request_.call.alignment = found.alignment;
  if (form.kind == AP_MASK_BLOCKS) place_block_mask(mask);
  if (form.kind == AP_MASK_DENSE) place(form.dense, dense_mask(mask).broadcast_to(mask.shape().dims()));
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
  place(form.row_begin, Tensor(sparse, sparse->row_begin.data(), DType::i64, row_shape, row_strides));
  place(form.blocks, view(sparse->blocks.data(), DType::i32, {std::ssize(sparse->blocks), 2}));
  place(form.bitmaps,
        view(sparse->bitmaps.data(), DType::i64, {std::ssize(sparse->bitmaps), mask_tile, mask_tile / 64}));
  form.bitmaps.dtype = AP_U64;
}

void StagedCall::place_terms(const ScoreTerms& terms, DType dtype) {
  ap_call& call = request_.call;
  call.scale = *terms.scale;
  call.softcap = terms.softcap.value_or(0);
  if (terms.alibi_slopes) place(call.alibi_slopes, terms.alibi_slopes->to(dtype).contiguous());
  if (terms.bias) {
    place(call.bias, terms.bias->unbroadcast().to(dtype).contiguous().broadcast_to(terms.bias->shape()));
  }
  if (terms.sinks) place(call.sinks, terms.sinks->to(dtype).contiguous());
}

}  // namespace attnparity
