#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "backends/plugin/capabilities.hpp"
#include "backends/plugin/protocol.hpp"
#include "backends/unwritten_fill.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity {

/// A Problem as a plugin sees it, with a place in the shared memory for each tensor.
class StagedCall {
 public:
  /// Around each tensor. An input's guards read as NaN in every float dtype, so that a kernel that uses them fails. An
  /// output's hold a marker, which must outlast the call.
  static constexpr Index guard_bytes = 32768;  // 64 rows of the widest common head.
  static constexpr std::byte input_guard = unwritten_fill;
  static constexpr std::byte output_guard{0xA5};

  /// All the memory between the first and the last element of `tensor`, so that its strides are kept.
  struct Piece {
    Tensor tensor;
    Index offset_bytes;
    Index guard_after_bytes;                ///< There are guard_bytes before it, and at least as many after it.
    std::string_view read_only_name = {};   ///< What reports call an input that must not change; else empty.
    std::vector<protocol::Span> live = {};  ///< What is copied and compared: all of it, or a pool's live pages.

    std::span<std::byte> bytes() const;
    std::span<std::byte> bytes(const protocol::Span& part) const;
  };

  /// `declared` must cover the problem.
  StagedCall(const Problem& problem, std::uint32_t backend, const Declared& declared);
  /// Its backward pass, of which `forward` is an input. Throws InputError as require_backward_inputs does.
  StagedCall(const Problem& problem, const Outputs& forward, std::uint32_t backend, const Declared& declared);

  const protocol::Request& request() const { return request_; }
  /// Inputs, then outputs.
  const std::vector<Piece>& pieces() const { return pieces_; }
  /// What is live of each piece, and the guards.
  std::vector<protocol::Span> spans_in_use() const;
  /// In place of the NaN that they start with.
  void fill_outputs(std::byte fill) const;
  /// Padded, once their pieces have been read back.
  Outputs outputs(const Problem& problem) const;
  Gradients gradients(const Problem& problem) const;

 private:
  enum class Access { read_only, writable };

  void place(ap_tensor& field, const Tensor& tensor, Access access = Access::read_only);
  void place_inputs(const Problem& problem, std::uint32_t backend, const Declared& declared);
  void place_operands(const Problem& problem);
  void place_dropout(const Dropout& dropout, std::uint64_t features);
  Tensor place_output(ap_tensor& field, const Problem& problem, Role role);
  void place_mask(const Mask& mask, std::uint64_t capabilities);
  void place_block_mask(const Mask& mask);
  void place_terms(const ScoreTerms& terms, DType dtype);

  protocol::Request request_;
  std::vector<Piece> pieces_;
  Outputs outputs_;  ///< As they are stored.
};

}  // namespace attnparity
