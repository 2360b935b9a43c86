#include "backends/plugin/worker_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "backends/plugin/protocol.hpp"
#include "framework/base/core/interruption.hpp"

namespace attnparity {
namespace {

[[noreturn]] void fail(std::string_view action, int error = errno) {
  throw BackendCrash(fmt::format("cannot {}: {}", action, std::strerror(error)));
}

template <class SystemCall>
auto uninterrupted(SystemCall system_call) {
  auto result = system_call();
  while (result < 0 && errno == EINTR) result = system_call();
  return result;
}

/// The child leads a session of its own: Ctrl-C reaches only us, and one signal reaches all that the child starts.
pid_t spawn(std::vector<std::string> words, int socket, int memory) {
  std::vector<char*> argv(words.size() + 1, nullptr);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, socket, protocol::socket_fd);
  ::posix_spawn_file_actions_adddup2(&files, memory, protocol::memory_fd);

  sigset_t none_blocked;
  ::sigemptyset(&none_blocked);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &none_blocked);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, argv[0], &files, &attributes, argv.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail("start " + words[0], error);
  return pid;
}

bool becomes_readable(int fd, std::chrono::milliseconds timeout, WorkerProcess::Clock::time_point start) {
  using namespace std::chrono;
  const auto time_left = [&] { return timeout - floor<milliseconds>(WorkerProcess::Clock::now() - start); };
  pollfd wanted{fd, POLLIN, 0};
  for (auto left = time_left(); left.count() > 0; left = time_left()) {
    throw_if_interrupted();
    const int ready = ::poll(&wanted, 1, static_cast<int>(std::min(left, 50ms).count()));
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) fail("wait for the worker");
  }
  return false;
}

/// `transfer` is pread or pwrite, which may move fewer bytes than asked.
template <class Transfer, class Byte>
void transfer_all(Transfer transfer, int fd, Index offset_bytes, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    throw_if_interrupted();
    const std::size_t size = std::min<std::size_t>(bytes.size(), 1 << 24);
    const ssize_t moved = uninterrupted([&] { return transfer(fd, bytes.data(), size, offset_bytes); });
    if (moved <= 0) fail("copy a tensor through shared memory", moved == 0 ? EIO : errno);
    bytes = bytes.subspan(moved);
    offset_bytes += moved;
  }
}

}  // namespace

WorkerProcess::Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

// It is moved above the numbers that the child's descriptors get, so that placing one cannot overwrite another.
void WorkerProcess::Descriptor::adopt(int fd) {
  if (fd < 0) fail("open a channel to the worker");
  fd_ = ::fcntl(fd, F_DUPFD_CLOEXEC, std::max(protocol::socket_fd, protocol::memory_fd) + 1);
  const int error = errno;
  ::close(fd);
  if (fd_ < 0) fail("open a channel to the worker", error);
}

WorkerProcess::WorkerProcess(const std::filesystem::path& program, std::vector<std::string> arguments) {
  memory_.adopt(::memfd_create("attnparity-tensors", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail("open a socket to the worker");
  Descriptor far_end;
  socket_.adopt(ends[0]);
  far_end.adopt(ends[1]);
  arguments.insert(arguments.begin(), program.string());
  pid_ = spawn(std::move(arguments), far_end.get(), memory_.get());
}

WorkerProcess::~WorkerProcess() {
  if (pid_ != 0) stop();
}

std::string WorkerProcess::stop() {
  const pid_t pid = std::exchange(pid_, 0);
  ::kill(-pid, SIGKILL);  // A worker that is already ending keeps its own status.
  int status = 0;
  if (uninterrupted([&] { return ::waitpid(pid, &status, 0); }) < 0) return "the worker ended";
  if (WIFEXITED(status)) return fmt::format("the worker exited with status {}", WEXITSTATUS(status));
  return fmt::format("the worker died of signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)));
}

void WorkerProcess::send_bytes(std::span<const std::byte> packet) {
  const auto attempt = [&] { return ::send(socket_.get(), packet.data(), packet.size(), MSG_NOSIGNAL); };
  if (uninterrupted(attempt) < 0) throw BackendCrash(stop());
}

void WorkerProcess::receive_bytes(std::span<std::byte> packet, std::chrono::milliseconds timeout,
                                  Clock::time_point start) {
  if (!becomes_readable(socket_.get(), timeout, start)) {
    stop();
    throw WorkerTimeout(fmt::format("the worker gave no answer within the timeout of {:g} s, and was killed",
                                    std::chrono::duration<double>(timeout).count()));
  }
  const ssize_t size = uninterrupted([&] { return ::recv(socket_.get(), packet.data(), packet.size(), MSG_TRUNC); });
  if (size <= 0) throw BackendCrash(stop());
  if (size != std::ssize(packet)) {
    throw BackendCrash(fmt::format("the worker sent {} bytes where {} were due", size, packet.size()));
  }
}

void WorkerProcess::resize_memory(Index size_bytes) {
  if (uninterrupted([&] { return ::ftruncate(memory_.get(), size_bytes); }) != 0) fail("size the shared memory");
}

void WorkerProcess::write_memory(Index offset_bytes, std::span<const std::byte> bytes) {
  transfer_all(::pwrite, memory_.get(), offset_bytes, bytes);
}

void WorkerProcess::read_memory(Index offset_bytes, std::span<std::byte> bytes) {
  transfer_all(::pread, memory_.get(), offset_bytes, bytes);
}

}  // namespace attnparity
