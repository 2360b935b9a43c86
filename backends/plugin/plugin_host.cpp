#include "backends/plugin/plugin_host.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/plugin/installation.hpp"
#include "framework/core/error.hpp"
#include "framework/core/words.hpp"

namespace attnparity {
namespace {

/// A plugin's message may be any bytes, and goes into reports: it is kept to one line of ASCII.
std::string reason_in(const protocol::Reply& reply) {
  std::string text = reply.message.str();
  for (char& c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ') c = ' ';
    if (byte > '~') c = '?';
  }
  return text.empty() ? "it gave no reason" : text;
}

using Piece = StagedCall::Piece;

void write_guarded(WorkerProcess& worker, const Piece& piece, std::byte fill) {
  const std::vector guard(piece.guard_after_bytes, fill);
  worker.write_memory(piece.offset_bytes - StagedCall::guard_bytes, std::span(guard).first(StagedCall::guard_bytes));
  worker.write_memory(piece.offset_bytes, piece.bytes());
  worker.write_memory(piece.offset_bytes + std::ssize(piece.bytes()), guard);
}

void read_guarded(WorkerProcess& worker, const Piece& piece) {
  const auto require_intact = [&](Index offset_bytes, Index size_bytes, std::string_view side) {
    std::vector<std::byte> guard(size_bytes);
    worker.read_memory(offset_bytes, guard);
    const Index changed = size_bytes - std::ranges::count(guard, StagedCall::output_guard);
    if (changed == 0) return;
    throw BackendCrash(fmt::format("wrote out of bounds: {} changed {} of its result of shape {}",
                                   counted(changed, "byte"), side, format_dims(piece.tensor.shape())));
  };
  require_intact(piece.offset_bytes - StagedCall::guard_bytes, StagedCall::guard_bytes, "before the start");
  require_intact(piece.offset_bytes + std::ssize(piece.bytes()), piece.guard_after_bytes, "past the end");
  worker.read_memory(piece.offset_bytes, piece.bytes());
}

}  // namespace

PluginHost::PluginHost(std::filesystem::path library, const PluginOptions& options)
    : library_(std::move(library)), program_(find_worker()), options_(options) {
  try {
    catalogue_ = start_worker();
  } catch (const BackendCrash& crash) {
    throw InputError(fmt::format("cannot load the plugin {}: {}", library_.string(), crash.what()));
  }
}

PluginHost::Catalogue PluginHost::start_worker() {
  const char* device = options_.device == PluginOptions::Device::host ? "host" : "gpu";
  worker_ = std::make_unique<WorkerProcess>(program_, std::vector<std::string>{protocol::version, library_, device});
  Catalogue catalogue{worker_->receive<protocol::Greeting>(options_.load_timeout), {}};
  if (const std::string error = catalogue.greeting.error.str(); !error.empty()) throw BackendCrash(error);
  while (catalogue.backends.size() < catalogue.greeting.backend_count) {
    catalogue.backends.push_back(worker_->receive<protocol::BackendRecord>(options_.load_timeout));
  }
  return catalogue;
}

void PluginHost::run(const StagedCall& call) {
  const std::scoped_lock lock(mutex_);
  try {
    if (!worker_ && start_worker().backends != backends()) {
      throw BackendCrash(fmt::format("{} lists other backends than when it was first loaded", library_.string()));
    }
    exchange(call);
  } catch (const BackendCrash&) {
    worker_.reset();  // Even one that only reported an error: a fault on a GPU lasts as long as its process.
    throw;
  }
}

protocol::Reply PluginHost::await_reply() {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  // A plugin that has hung has failed already. Were each further hang to cost a whole timeout, a suite would take
  // hours.
  const auto timeout = has_hung_ ? std::min(options_.timeout, std::max(1000ms, 10 * slowest_call_)) : options_.timeout;
  const auto start = Clock::now();
  const auto elapsed = [&] { return std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - start); };
  try {
    const auto reply = worker_->receive<protocol::Reply>(timeout);
    slowest_call_ = std::max(slowest_call_, elapsed());
    return reply;
  } catch (const BackendCrash&) {
    has_hung_ = has_hung_ || elapsed() >= timeout;
    throw;
  }
}

void PluginHost::exchange(const StagedCall& call) {
  const protocol::Request& request = call.request();
  worker_->resize_memory(request.size_bytes);
  const auto is_output = [&](const Piece& piece) { return piece.offset_bytes >= request.outputs_offset_bytes; };
  for (const Piece& piece : call.pieces()) {
    write_guarded(*worker_, piece, is_output(piece) ? StagedCall::output_guard : StagedCall::input_guard);
  }
  worker_->send(request);

  const auto reply = await_reply();
  if (reply.status == AP_UNSUPPORTED) throw Unsupported("refused: " + reason_in(reply));
  if (reply.status != AP_OK)
    throw BackendCrash(fmt::format("failed with status {}: {}", reply.status, reason_in(reply)));
  for (const Piece& piece : call.pieces()) {
    if (is_output(piece)) read_guarded(*worker_, piece);
  }
  worker_->resize_memory(0);
}

}  // namespace attnparity
