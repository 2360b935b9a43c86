#pragma once

#include <cstddef>

// How a program steers the stand-in for CUDA's runtime. The plugin worker finds it with dlsym, and links none of it.
namespace attnparity::cudart {

enum class Event {
  error,    ///< A call of the runtime returns an error, as it would on a GPU. The program may cope with it.
  fault,    ///< A kernel or a copy broke a rule. If the listener returns, every later call fails, as on a GPU.
  hang,     ///< A fault that is an endless loop.
  refusal,  ///< The program needs what is not emulated. Likewise.
};

struct Control {
  /// The listener is called on the thread that caused the event.
  void (*listen)(void (*listener)(Event event, const char* text));
  /// Whether any device code has been registered. It is a refusal if none of that has PTX for sm_80.
  bool (*survey)();
  /// Before a piece of work, which may use so many of the host's threads.
  void (*begin)(int threads);
  /// Makes the host's bytes a region of the device's memory until end(), and returns its address there.
  void* (*lend)(const char* name, void* bytes, std::size_t size_bytes, bool is_writable);
  /// If the work claims success, it is a fault that its last launch was refused.
  void (*end)(bool claims_success);
};

extern "C" __attribute__((visibility("default"))) const Control attnparity_cudart_control;
inline constexpr const char* control_symbol = "attnparity_cudart_control";

}  // namespace attnparity::cudart
