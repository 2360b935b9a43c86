#pragma once

#include <attnparity/plugin.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// What the loader and its worker say to each other; private to the two, and free to change with `version`.
//
//   attnparity-worker VERSION LIBRARY gpu|host
//
// The worker sends a Greeting and a BackendRecord per backend, then answers each Request with a Reply. Every struct
// is one packet on a socket. Tensors lie in a file in memory that the two share.
namespace attnparity::protocol {

inline constexpr const char* version = "4";
inline constexpr int socket_fd = 3;
inline constexpr int memory_fd = 4;

/// Text that fits in a packet, cut to `capacity` bytes.
template <std::size_t capacity>
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view text) { text.copy(bytes_.data(), capacity); }
  std::string str() const {
    const std::string_view padded(bytes_.data(), capacity);
    return std::string(padded.substr(0, padded.find('\0')));
  }
  bool operator==(const Text&) const = default;

 private:
  std::array<char, capacity> bytes_{};
};
using Name = Text<64>;
using Sentence = Text<sizeof(ap_message)>;

struct Greeting {
  Sentence error;     ///< Why the library cannot be used; empty if it can.
  Sentence gpu_name;  ///< Empty unless a backend wants a GPU, the worker may use one, and there is one.
  Sentence gpu_error;
  std::uint32_t backend_count = 0;
};

struct BackendRecord {
  Name name;
  Sentence profile;
  Name modelled_architecture;
  ap_device device = AP_HOST;
  std::uint64_t capabilities = 0;
  std::uint64_t features = 0;
  bool has_backward = false;
  bool has_profile = false;

  bool operator==(const BackendRecord&) const = default;
};

inline constexpr std::size_t tensor_count = 24;

/// A part of the shared memory.
struct Span {
  std::int64_t offset_bytes = 0;
  std::int64_t size_bytes = 0;

  std::int64_t end_bytes() const { return offset_bytes + size_bytes; }
};

struct Request {
  std::uint32_t backend = 0;
  ap_call call{};            ///< Without its pointers, like the next.
  ap_gradients gradients{};  ///< All zero for the forward pass.
  /// Where the `data` of each of tensors_of(request) lies in the shared memory.
  std::array<std::int64_t, tensor_count> offsets_bytes{};
  std::int64_t outputs_offset_bytes = 0;  ///< The outputs come last.
  std::int64_t size_bytes = 0;
  /// So many Spans follow those bytes. They hold all that is in use; the rest is 0, and is not to be touched.
  std::int64_t span_count = 0;
};

inline std::array<ap_tensor*, tensor_count> tensors_of(Request& request) {
  ap_call& call = request.call;
  ap_mask& mask = call.mask;
  ap_gradients& gradients = request.gradients;
  return {&call.q,
          &call.k,
          &call.v,
          &mask.row_begin,
          &mask.blocks,
          &mask.bitmaps,
          &mask.dense,
          &call.alibi_slopes,
          &call.bias,
          &call.sinks,
          &call.out,
          &call.lse,
          &gradients.dout,
          &gradients.dq,
          &gradients.dk,
          &gradients.dv,
          &call.cu_seqlens_q,
          &call.cu_seqlens_k,
          &call.block_table,
          &call.kv_lengths,
          &call.q_descale,
          &call.k_descale,
          &call.v_descale,
          &call.dropout_mask};
}

struct Reply {
  ap_status status = AP_ERROR;
  Sentence message;
};

}  // namespace attnparity::protocol
