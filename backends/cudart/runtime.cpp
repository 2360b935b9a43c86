#include "backends/cudart/runtime.hpp"

#include <algorithm>
#include <mutex>
#include <new>
#include <ranges>
#include <utility>

#include "framework/base/core/parallel.hpp"

namespace attnparity::cudart {
namespace {

void tell(const Runtime& runtime, Event event, const char* text) {
  if (runtime.listener != nullptr) runtime.listener(event, text);
}

void stop(Runtime& runtime, Event event, const char* reason) {
  runtime.lasting_error = event == Event::refusal ? Status::not_supported : Status::launch_failure;
  runtime.lasting_reason = reason;
  tell(runtime, event, reason);
}

Status attempt(Runtime& runtime, const std::function<void(Runtime&)>& call) {
  try {
    if (runtime.lasting_error == Status::success) call(runtime);
  } catch (const CallError& error) {
    tell(runtime, Event::error, error.what());
    return last_error() = error.status();
  } catch (const ptx::KernelFault& fault) {
    stop(runtime, fault.finding() == ptx::Finding::endless_loop ? Event::hang : Event::fault, fault.what());
  } catch (const BackendCrash& fault) {
    stop(runtime, Event::fault, fault.what());
  } catch (const std::bad_alloc&) {
    stop(runtime, Event::refusal, "it needs more memory than this machine has free");
  } catch (const std::exception& refusal) {  // Code that cannot be read says nothing of the kernel.
    stop(runtime, Event::refusal, refusal.what());
  }
  return runtime.lasting_error;
}

void listen(void (*listener)(Event event, const char* text)) {
  with_runtime([&](Runtime& runtime) { runtime.listener = listener; });
}

bool survey() {
  bool has_code = false;
  answer([&](Runtime& runtime) {
    has_code = !runtime.programs.empty();
    const auto is_in_use = [&](const Program& program) {
      return std::ranges::any_of(runtime.kernels, [&](const auto& entry) { return entry.second.program == &program; });
    };
    std::string refusal;
    for (Program& program : runtime.programs | std::views::filter(is_in_use)) {
      if (program.has_ptx()) return;
      refusal = program.refusal();
    }
    if (!refusal.empty()) throw Unsupported(refusal);
  });
  return has_code;
}

void begin_work(int threads) {
  answer([&](Runtime& runtime) {
    set_thread_count(threads);
    runtime.refused_launch.clear();
  });
}

void* lend(const char* name, void* bytes, std::size_t size_bytes, bool is_writable) {
  void* pointer = nullptr;
  with_runtime([&](Runtime& runtime) {
    pointer = runtime.heap.adopt({name, {static_cast<std::byte*>(bytes), size_bytes}, is_writable}, Place::device);
    runtime.lent.push_back(pointer);
  });
  return pointer;
}

void end_work(bool claims_success) {
  answer([&](Runtime& runtime) {
    for (void* pointer : std::exchange(runtime.lent, {})) runtime.heap.disown(pointer);
    if (claims_success && !runtime.refused_launch.empty()) {
      throw BackendCrash("it reported success, but its last launch failed: " + runtime.refused_launch);
    }
  });
}

}  // namespace

Variable& Runtime::placed_variable(const void* symbol) {
  const auto found = variables.find(symbol);
  require(found != variables.end(), "a symbol is no __device__ or __constant__ variable", Status::invalid_symbol);
  Variable& variable = found->second;
  if (variable.pointer == nullptr) {
    variable.pointer = heap.adopt({"the variable " + variable.name, variable.program->variable(variable.name)},
                                  variable.is_managed ? Place::managed : Place::device);
  }
  return variable;
}

void with_runtime(const std::function<void(Runtime&)>& call) {
  // Never destroyed: libraries unregister their code as the process ends.
  static auto& [mutex, runtime] = *new std::pair<std::mutex, Runtime>;
  const std::scoped_lock lock(mutex);
  call(runtime);
}

Status answer(const std::function<void(Runtime&)>& call) {
  Status status = Status::success;
  with_runtime([&](Runtime& runtime) { status = attempt(runtime, call); });
  return status;
}

Status& last_error() {
  thread_local Status status = Status::success;
  return status;
}

void require(bool holds, const char* otherwise, Status status) {
  if (!holds) throw CallError(status, otherwise);
}

extern "C" const Control attnparity_cudart_control{listen, survey, begin_work, lend, end_work};

}  // namespace attnparity::cudart
