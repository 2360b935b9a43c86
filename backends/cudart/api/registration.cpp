// The calls that nvcc writes into every object file that has device code.

#include "backends/cudart/runtime.hpp"

namespace attnparity::cudart {

CUDART_API Program* __cudaRegisterFatBinary(const void* wrapper) {
  Program* program = nullptr;
  with_runtime([&](Runtime& runtime) { program = &runtime.programs.emplace_back(wrapper); });
  return program;
}

CUDART_API void __cudaRegisterFatBinaryEnd(Program* /*program*/) {}

CUDART_API void __cudaUnregisterFatBinary(Program* program) {
  with_runtime([&](Runtime& runtime) {
    const auto is_its = [&](const auto& entry) { return entry.second.program == program; };
    for (const auto& entry : runtime.variables) {
      if (is_its(entry)) runtime.heap.disown(entry.second.pointer);
    }
    std::erase_if(runtime.variables, is_its);
    std::erase_if(runtime.kernels, is_its);
    runtime.programs.remove_if([&](const Program& other) { return &other == program; });
  });
}

// These three have further parameters, which say nothing that the PTX does not.

CUDART_API void __cudaRegisterFunction(Program* program, const void* stub, const char* /*twin*/, const char* name) {
  with_runtime([&](Runtime& runtime) { runtime.kernels.try_emplace(stub, Kernel{program, name}); });
}

CUDART_API void __cudaRegisterVar(Program* program, const void* symbol, const char* /*twin*/, const char* name) {
  with_runtime([&](Runtime& runtime) { runtime.variables.try_emplace(symbol, Variable{program, name}); });
}

/// The host reaches a __managed__ variable through the pointer at `pointer`, after a call of __cudaInitModule.
CUDART_API void __cudaRegisterManagedVar(Program* program, const void* pointer, const char* /*twin*/,
                                         const char* name) {
  with_runtime([&](Runtime& runtime) { runtime.variables.try_emplace(pointer, Variable{program, name, true}); });
}

CUDART_API char __cudaInitModule(Program* program) {
  const Status status = answer([&](Runtime& runtime) {
    for (const auto& [symbol, variable] : runtime.variables) {
      if (variable.program != program || !variable.is_managed) continue;
      *static_cast<void**>(const_cast<void*>(symbol)) = runtime.placed_variable(symbol).pointer;
    }
  });
  return status == Status::success ? 1 : 0;
}

}  // namespace attnparity::cudart
