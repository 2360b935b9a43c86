#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "framework/base/core/index.hpp"
#include "framework/call/backend/backend.hpp"

namespace attnparity {

/// The worker did not answer in time, and was killed.
class WorkerTimeout : public BackendCrash {
 public:
  using BackendCrash::BackendCrash;
};

/// A running worker, with a socket to it and memory shared with it. Its standard output is our standard error. The
/// destructor kills and reaps it. Every failure is a BackendCrash that says how the worker ended, and is its last use.
/// So is a wait or a copy that throws Interrupted.
class WorkerProcess {
 public:
  using Clock = std::chrono::steady_clock;

  WorkerProcess(const std::filesystem::path& program, std::vector<std::string> arguments);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  template <class Packet>
  void send(const Packet& packet) {
    send_bytes(std::as_bytes(std::span(&packet, 1)));
  }
  /// The timeout counts from `start`.
  template <class Packet>
  Packet receive(std::chrono::milliseconds timeout, Clock::time_point start = Clock::now()) {
    Packet packet;
    receive_bytes(std::as_writable_bytes(std::span(&packet, 1)), timeout, start);
    return packet;
  }

  void resize_memory(Index size_bytes);
  void write_memory(Index offset_bytes, std::span<const std::byte> bytes);
  void read_memory(Index offset_bytes, std::span<std::byte> bytes);

 private:
  class Descriptor {
   public:
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    void adopt(int fd);
    int get() const { return fd_; }

   private:
    int fd_ = -1;
  };

  void send_bytes(std::span<const std::byte> packet);
  void receive_bytes(std::span<std::byte> packet, std::chrono::milliseconds timeout, Clock::time_point start);
  /// Returns how the worker ended.
  std::string stop();

  Descriptor socket_;
  Descriptor memory_;
  pid_t pid_ = 0;
};

}  // namespace attnparity
