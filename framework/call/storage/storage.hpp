#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "framework/call/problem/shape.hpp"

namespace attnparity::inline call {

/// How the operands lie in memory, beyond their strides. Without any of it they are dense.
struct Storage {
  std::optional<Tensor> cu_seqlens_q = {};  ///< [B + 1]. q is then [tokens, Hq, D].
  std::optional<Tensor> cu_seqlens_k = {};  ///< The same for k and v. Beside a block_table it only gives the lengths.
  std::optional<Tensor> block_table = {};   ///< [B, pages]. k and v are then [pages, page size, Hkv, D].
  std::optional<Tensor> kv_lengths = {};    ///< [B]: the keys in use.
  std::optional<Tensor> q_descale = {};     ///< These broadcast to [B, Hkv]. A value is what is stored times that.
  std::optional<Tensor> k_descale = {};
  std::optional<Tensor> v_descale = {};
};

/// One member of Storage, by its name as a keyword and in a dump.
struct StorageField {
  std::string_view name;
  std::optional<Tensor> Storage::* member;
};
std::span<const StorageField> storage_fields();

/// A call's tensors, as its kernel gets them.
struct Operands {
  Tensor q;
  Tensor k;
  Tensor v;
  Storage storage = {};
  /// What the kernel computes in and returns, if q is quantised. Otherwise that is q's dtype.
  DType dtype = DType::bf16;
};

/// Whose tokens a tensor has.
enum class Tokens { queries, keys };

struct OperandField {
  std::string_view name;
  Tensor Operands::* tensor;
  std::optional<Tensor> Storage::* descale;
  Tokens tokens;
};
inline constexpr std::array<OperandField, 3> operand_fields{{{"q", &Operands::q, &Storage::q_descale, Tokens::queries},
                                                             {"k", &Operands::k, &Storage::k_descale, Tokens::keys},
                                                             {"v", &Operands::v, &Storage::v_descale, Tokens::keys}}};

/// Whether its values are other than what it stores, or of another dtype than the call's.
inline bool is_scaled(const Operands& operands, const OperandField& field) {
  return is_quantised((operands.*field.tensor).dtype()) || operands.storage.*field.descale;
}

inline bool has_scaled_kv(const Operands& operands) {
  return is_scaled(operands, operand_fields[1]) || is_scaled(operands, operand_fields[2]);
}
inline bool is_scaled(const Operands& operands) {
  return is_scaled(operands, operand_fields[0]) || has_scaled_kv(operands);
}

inline const std::optional<Tensor>& cu_seqlens(const Storage& storage, Tokens tokens) {
  return tokens == Tokens::queries ? storage.cu_seqlens_q : storage.cu_seqlens_k;
}
inline bool is_paged(const Storage& storage, Tokens tokens) { return tokens == Tokens::keys && storage.block_table; }

/// Whether such a tensor is packed or paged.
inline bool is_scattered(const Storage& storage, Tokens tokens) {
  return cu_seqlens(storage, tokens) || is_paged(storage, tokens);
}

/// Operands that have been validated, and their shape once each sequence is padded to the longest. The tables are int32
/// and the descales fp64 [B, Hkv], in memory of their own. A block_table comes with kv_lengths, and without
/// cu_seqlens_k.
struct Resolved {
  Operands operands;
  Shape shape;
};
/// Throws InputError, which names the first bad entry. Entries of a block_table past a sequence's keys may hold
/// anything.
Resolved resolve(Operands operands);

/// Of dense q [B, Hq, Lq, D], k [B, Hkv, Lk, D] and v [B, Hkv, Lk, Dv].
inline Shape attention_shape(const Tensor& q, const Tensor& k, const Tensor& v) { return resolve({q, k, v}).shape; }

}  // namespace attnparity::inline call
