#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "backends/cudart/abi.hpp"
#include "backends/cudart/control.hpp"
#include "backends/cudart/heap.hpp"
#include "backends/cudart/program.hpp"

namespace attnparity::cudart {

/// A call that a GPU's runtime answers with an error too.
class CallError : public std::runtime_error {
 public:
  CallError(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

struct Kernel {
  Program* program;
  std::string name;
  const Program::Unit* unit = nullptr;                        ///< Once it has been used.
  std::optional<std::size_t> most_dynamic_shared_bytes = {};  ///< As cudaFuncSetAttribute has set it.
};

struct Variable {
  Program* program;
  std::string name;
  bool is_managed = false;
  void* pointer = nullptr;  ///< Into the heap, once it has been used.
};

/// One A100. All work is done before the call that queues it returns, so streams and events order nothing.
struct Runtime {
  ptx::Options options;
  Heap heap;
  std::list<Program> programs;
  std::map<const void*, Kernel> kernels;      ///< By the address of the host's stub.
  std::map<const void*, Variable> variables;  ///< By the address of the host's twin.
  std::vector<void*> lent;
  std::size_t launches = 0;
  std::string refused_launch;  ///< Why the last launch that had work to do was refused; empty if it ran.
  void (*listener)(Event event, const char* text) = nullptr;
  Status lasting_error = Status::success;
  std::string lasting_reason;

  /// Throws CallError for an address that no variable was registered under.
  Variable& placed_variable(const void* symbol);
};

/// Does one call of CUDA's interface, with no other at the same time, and turns what it throws into a status and an
/// Event. After a fault or a refusal it does nothing.
Status answer(const std::function<void(Runtime&)>& call);
/// For the calls that cannot fail, and are made whatever has happened.
void with_runtime(const std::function<void(Runtime&)>& call);

/// What cudaGetLastError gives next on this thread, unless there is a lasting error.
Status& last_error();

/// Throws CallError unless `holds`.
void require(bool holds, const char* otherwise, Status status = Status::invalid_value);

/// A call that only gives a value.
template <class Value>
Status give(Value* result, Value value) {
  return answer([&](Runtime& /*runtime*/) {
    require(result != nullptr, "the pointer for a result is null");
    *result = value;
  });
}

/// A call that has nothing to do here.
inline Status nothing_to_do() {
  return answer([](Runtime& /*runtime*/) {});
}

}  // namespace attnparity::cudart
