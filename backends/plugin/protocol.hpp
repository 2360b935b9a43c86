#pragma once

#include <attnparity/plugin.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// What the loader and its worker say to each other; private to the two, and free to change with `version`.
//
//   attnparity-worker VERSION LIBRARY gpu|host|STAND_IN
//
// The worker sends a Greeting and a BackendRecord per backend, then answers each Request with a Reply, which
// remarks may precede. Every struct is one packet on a socket. Tensors lie in a file in memory that the two share.
// STAND_IN is the absolute path of the stand-in for CUDA's runtime, which then takes the GPU's place.
namespace attnparity::protocol {

inline constexpr const char* version = "5";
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

/// Where a tensor lies in the shared memory.
struct Place {
  std::int64_t first_bytes = 0;  ///< Of its `data`.
  Span reach;
  bool is_read_only = false;
};

struct Request {
  std::uint32_t backend = 0;
  ap_call call{};                            ///< Without its pointers, like the next.
  ap_gradients gradients{};                  ///< All zero for the forward pass.
  std::array<Place, tensor_count> places{};  ///< Of tensors_of(request).
  std::int64_t outputs_offset_bytes = 0;     ///< The outputs come last.
  std::int64_t size_bytes = 0;
  /// So many Spans follow those bytes. They hold all that is in use; the rest is 0, and is not to be touched.
  std::int64_t span_count = 0;
};

struct NamedTensor {
  const char* name;
  ap_tensor* tensor;
};

inline std::array<NamedTensor, tensor_count> tensors_of(Request& request) {
  ap_call& call = request.call;
  ap_mask& mask = call.mask;
  ap_gradients& gradients = request.gradients;
  return {{{"q", &call.q},
           {"k", &call.k},
           {"v", &call.v},
           {"mask.row_begin", &mask.row_begin},
           {"mask.blocks", &mask.blocks},
           {"mask.bitmaps", &mask.bitmaps},
           {"mask.dense", &mask.dense},
           {"alibi_slopes", &call.alibi_slopes},
           {"bias", &call.bias},
           {"sinks", &call.sinks},
           {"out", &call.out},
           {"lse", &call.lse},
           {"dout", &gradients.dout},
           {"dq", &gradients.dq},
           {"dk", &gradients.dk},
           {"dv", &gradients.dv},
           {"cu_seqlens_q", &call.cu_seqlens_q},
           {"cu_seqlens_k", &call.cu_seqlens_k},
           {"block_table", &call.block_table},
           {"kv_lengths", &call.kv_lengths},
           {"q_descale", &call.q_descale},
           {"k_descale", &call.k_descale},
           {"v_descale", &call.v_descale},
           {"dropout_mask", &call.dropout_mask}}};
}

struct Reply {
  enum class Kind {
    returned,  ///< The backend's function gave this status and message.
    remark,    ///< The stand-in answered the plugin with an error, and the call goes on.
    stopped,   ///< The stand-in has ended the call, and the worker.
  };
  using Message = Text<4 * sizeof(ap_message)>;  // A finding has a kernel's name, which may be long.

  ap_status status = AP_ERROR;
  Message message;
  Kind kind = Kind::returned;
  bool has_hung = false;
};

}  // namespace attnparity::protocol
