// attnparity-worker: the process that a plugin runs in. See protocol.hpp.

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <system_error>
#include <thread>

#include "backends/plugin/protocol.hpp"
#include "backends/plugin/worker/emulator.hpp"
#include "backends/plugin/worker/gpu.hpp"
#include "backends/plugin/worker/library.hpp"

namespace attnparity::worker {
namespace {

/// Ends this process, and those that the plugin started.
[[noreturn]] void leave() {
  ::kill(-::getpid(), SIGKILL);
  ::_exit(EXIT_FAILURE);
}

/// The socket closes however the loader ends, so not even a plugin that hangs outlives it.
void leave_with_loader() {
  pollfd socket{protocol::socket_fd, POLLRDHUP, 0};
  while (::poll(&socket, 1, -1) < 0) continue;
  leave();
}

template <class Packet>
void send(const Packet& packet) {
  while (::send(protocol::socket_fd, &packet, sizeof packet, MSG_NOSIGNAL) < 0) {
    if (errno != EINTR) leave();
  }
}

protocol::Request receive() {
  protocol::Request request;
  for (;;) {
    const ssize_t size = ::recv(protocol::socket_fd, &request, sizeof request, 0);
    if (size == sizeof request) return request;
    if (size >= 0 || errno != EINTR) leave();
  }
}

auto map_shared_memory(std::size_t size) {
  void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, protocol::memory_fd, 0);
  if (address == MAP_FAILED && errno == ENOMEM) throw NoRoom("the worker has no room to map the call's tensors");
  if (address == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map the tensors");
  const auto unmap = [size](std::byte* memory) { ::munmap(memory, size); };
  return std::unique_ptr<std::byte, decltype(unmap)>(static_cast<std::byte*>(address), unmap);
}

using Message = protocol::Reply::Message;

enum class Phase { loading, waiting, calling };
std::atomic<Phase> phase = Phase::loading;

/// The plugin never learns of a finding or a refusal, so it can neither ignore one nor hide it by how it ends.
void pass_on(cudart::Event event, const char* text) {
  using Kind = protocol::Reply::Kind;
  if (event == cudart::Event::error) {
    if (phase == Phase::calling) send(protocol::Reply{AP_OK, Message(text), Kind::remark});
    return;
  }
  if (phase == Phase::loading) {
    protocol::Greeting greeting;
    greeting.error = protocol::Sentence(text);
    send(greeting);
  } else {
    send(protocol::Reply{event == cudart::Event::refusal ? AP_UNSUPPORTED : AP_ERROR, Message(text), Kind::stopped,
                         event == cudart::Event::hang});
  }
  for (;;) ::pause();  // Until the loader has read that, and ends this process.
}

void point_at(protocol::Request& request, std::byte* memory) {
  const auto tensors = protocol::tensors_of(request);
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    ap_tensor& tensor = *tensors[index].tensor;
    if (tensor.rank > 0) tensor.data = memory + request.places[index].first_bytes;
  }
}

protocol::Reply call_backend(const ap_backend& backend, protocol::Request& request) {
  request.call.context = backend.context;
  request.call.device = backend.device;
  ap_message message{};
  const ap_status status = request.gradients.struct_size == 0
                               ? backend.forward(&request.call, &message)
                               : backend.backward(&request.call, &request.gradients, &message);
  return {status, Message({message.text, sizeof message.text})};
}

protocol::Reply call_on_gpu(const ap_backend& backend, protocol::Request& request, std::span<std::byte> memory,
                            const Gpu& gpu) {
  const auto* first = reinterpret_cast<const protocol::Span*>(memory.data() + memory.size());
  const std::span in_use(first, request.span_count);
  const Gpu::Memory copy = gpu.upload(memory, in_use);
  request.call.device_index = Gpu::index;
  request.call.stream = gpu.stream();
  point_at(request, copy.get());
  const protocol::Reply reply = call_backend(backend, request);
  // The inputs too: the loader checks them for changes.
  if (reply.status == AP_OK) gpu.download(copy.get(), memory.data(), in_use);
  return reply;
}

protocol::Reply call_emulated(const ap_backend& backend, protocol::Request& request, std::byte* memory,
                              const Emulator& emulator) {
  phase = Phase::calling;
  emulator.begin_call(request, memory);
  const protocol::Reply reply = call_backend(backend, request);
  emulator.end_call(reply.status);
  phase = Phase::waiting;
  return reply;
}

class Server {
 public:
  Server(const std::string& library, std::string_view device) {
    try {
      if (device.starts_with('/')) emulator_.emplace(device, pass_on);
      backends_ = load_backends(library);
      if (emulator_ && wants_cuda()) emulator_->require_runnable(library);
    } catch (const std::exception& error) {
      greeting_.error = protocol::Sentence(emulator_ ? Emulator::explained(error.what()) : error.what());
    }
    phase = Phase::waiting;
    greeting_.backend_count = backends_.size();
    if (device == "gpu" && wants_cuda()) open_gpu();
  }

  [[noreturn]] void serve() {
    send(greeting_);
    for (const ap_backend& backend : backends_) {
      const char* architecture = backend.modelled_architecture;
      send(protocol::BackendRecord{
          protocol::Name(backend.name), protocol::Sentence(backend.profile ? backend.profile : "fused"),
          protocol::Name(architecture ? architecture : ""), backend.device, backend.capabilities, backend.features,
          backend.backward != nullptr, backend.profile != nullptr});
    }
    for (;;) send(answer(receive()));
  }

 private:
  bool wants_cuda() const { return std::ranges::count(backends_, AP_CUDA, &ap_backend::device) > 0; }

  void open_gpu() {
    try {
      greeting_.gpu_name = protocol::Sentence(gpu_.emplace().name());
    } catch (const std::exception& error) {
      greeting_.gpu_error = protocol::Sentence(error.what());
    }
  }

  protocol::Reply answer(protocol::Request request) const {
    try {
      const ap_backend& backend = backends_.at(request.backend);
      const std::size_t size = request.size_bytes;
      const auto memory = map_shared_memory(size + request.span_count * sizeof(protocol::Span));
      if (backend.device == AP_HOST) {
        point_at(request, memory.get());
        return call_backend(backend, request);
      }
      if (emulator_) return call_emulated(backend, request, memory.get(), *emulator_);
      if (!gpu_) throw std::runtime_error("the GPU is gone: " + greeting_.gpu_error.str());
      return call_on_gpu(backend, request, {memory.get(), size}, *gpu_);
    } catch (const NoRoom& error) {
      return {AP_UNSUPPORTED, Message(error.what())};
    } catch (const std::exception& error) {
      return {AP_ERROR, Message(error.what())};
    }
  }

  std::vector<ap_backend> backends_;
  std::optional<Gpu> gpu_;
  std::optional<Emulator> emulator_;
  protocol::Greeting greeting_;
};

}  // namespace
}  // namespace attnparity::worker

int main(int argc, char** argv) {
  using namespace attnparity;
  if (argc != 4 || std::string_view(argv[1]) != protocol::version ||
      ::fcntl(protocol::socket_fd, F_SETFD, FD_CLOEXEC) != 0 ||
      ::fcntl(protocol::memory_fd, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("attnparity-worker is started by the attnparity that it was built with, to run a plugin\n", stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IONBF, 0);   // What a plugin prints before it crashes is not lost.
  ::setenv("OMP_WAIT_POLICY", "PASSIVE", 0);  // Threads that spin after a call would take cores from the judge.
  std::thread(worker::leave_with_loader).detach();
  worker::Server(argv[2], argv[3]).serve();
}
