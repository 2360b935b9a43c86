#include "backends/plugin/plugin_host.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/plugin/installation.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/interruption.hpp"
#include "framework/base/core/words.hpp"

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
  for (const protocol::Span& part : piece.live) worker.write_memory(part.offset_bytes, piece.bytes(part));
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

void require_unchanged(WorkerProcess& worker, const Piece& piece, const protocol::Span& part) {
  const std::span<const std::byte> sent = piece.bytes(part);
  std::vector<std::byte> buffer;
  in_pieces(sent.size(), [&](std::size_t first, std::size_t count) {
    buffer.resize(count);
    worker.read_memory(part.offset_bytes + static_cast<Index>(first), buffer);
    if (std::memcmp(buffer.data(), &sent[first], count) == 0) return;
    throw BackendCrash(fmt::format("changed its input {}, which the caller may need again", piece.read_only_name));
  });
}

std::string device_word(DeviceChoice device) {
  if (device == DeviceChoice::host_sm80) return find_cuda_stand_in();
  return device == DeviceChoice::host ? "host" : "gpu";
}

double seconds(std::chrono::milliseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

PluginHost::PluginHost(std::filesystem::path library, const PluginOptions& options)
    : library_(std::move(library)), program_(find_worker()), options_(options), device_(device_word(options.device)) {
  try {
    catalogue_ = start_worker();
  } catch (const BackendCrash& crash) {
    throw InputError(fmt::format("cannot load the plugin {}: {}", library_.string(), crash.what()));
  }
}

PluginHost::Catalogue PluginHost::start_worker() {
  constexpr std::chrono::minutes load_timeout{2};
  worker_ = std::make_unique<WorkerProcess>(program_, std::vector<std::string>{protocol::version, library_, device_});
  Catalogue catalogue{worker_->receive<protocol::Greeting>(load_timeout), {}};
  if (const std::string error = catalogue.greeting.error.str(); !error.empty()) throw BackendCrash(error);
  while (catalogue.backends.size() < catalogue.greeting.backend_count) {
    catalogue.backends.push_back(worker_->receive<protocol::BackendRecord>(load_timeout));
  }
  return catalogue;
}

void PluginHost::run(const StagedCall& call, const std::function<void()>& inspect) {
  const std::scoped_lock lock(mutex_);
  remark_.clear();
  try {
    if (!worker_ && start_worker().backends != backends()) {
      throw BackendCrash(fmt::format("{} lists other backends than when it was first loaded", library_.string()));
    }
    exchange(call);
    inspect();
  } catch (const Unsupported&) {
    throw;
  } catch (const BackendCrash& crash) {
    worker_.reset();  // A fault on a GPU lasts as long as its process.
    if (remark_.empty()) throw;
    throw BackendCrash(fmt::format("{}. Before that, CUDA returned an error: {}", crash.what(), remark_));
  } catch (...) {
    worker_.reset();  // An interrupted worker is still at work.
    throw;
  }
}

protocol::Reply PluginHost::await_reply(Timing& timing) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  // A backend that has hung has failed already. Were each further hang to cost a whole timeout, a suite would take
  // hours.
  const auto after_hang = std::min(options_.timeout, std::max(1000ms, 10 * timing.slowest_call));
  const auto timeout = timing.has_hung ? after_hang : options_.timeout;
  const auto start = Clock::now();
  try {
    auto reply = worker_->receive<protocol::Reply>(timeout);
    while (reply.kind == protocol::Reply::Kind::remark) {
      remark_ = reason_in(reply);
      reply = worker_->receive<protocol::Reply>(timeout, start);
    }
    timing.has_hung |= reply.has_hung;
    if (reply.has_hung) return reply;
    timing.slowest_call =
        std::max(timing.slowest_call, std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - start));
    return reply;
  } catch (const WorkerTimeout&) {
    timing.has_hung = true;
    if (timeout == options_.timeout) throw;
    throw BackendCrash(
        fmt::format("the worker was killed after {:g} s, before the timeout of {:g} s, because this "
                    "backend had hung in an earlier call. Run this case alone to give it the whole timeout",
                    seconds(timeout), seconds(options_.timeout)));
  }
}

void PluginHost::exchange(const StagedCall& call) {
  const std::vector<protocol::Span> spans = call.spans_in_use();
  protocol::Request request = call.request();
  request.span_count = std::ssize(spans);
  worker_->resize_memory(request.size_bytes + std::ssize(std::as_bytes(std::span(spans))));
  worker_->write_memory(request.size_bytes, std::as_bytes(std::span(spans)));
  const auto is_output = [&](const Piece& piece) { return piece.offset_bytes >= request.outputs_offset_bytes; };
  for (const Piece& piece : call.pieces()) {
    write_guarded(*worker_, piece, is_output(piece) ? StagedCall::output_guard : StagedCall::input_guard);
  }
  worker_->send(request);

  const auto reply = await_reply(timings_[request.backend]);
  if (reply.kind == protocol::Reply::Kind::stopped) {
    worker_.reset();
    const std::string reason = reason_in(reply);
    if (reason.ends_with(remark_)) remark_.clear();
    if (reply.status == AP_UNSUPPORTED) throw NotEmulated(reason);
    throw BackendCrash(reason);
  }
  if (reply.status == AP_UNSUPPORTED) throw Unsupported("refused: " + reason_in(reply));
  if (reply.status != AP_OK)
    throw BackendCrash(fmt::format("failed with status {}: {}", reply.status, reason_in(reply)));
  for (const Piece& piece : call.pieces()) {
    if (is_output(piece)) read_guarded(*worker_, piece);
    if (piece.read_only_name.empty()) continue;
    for (const protocol::Span& part : piece.live) require_unchanged(*worker_, piece, part);
  }
  worker_->resize_memory(0);
}

}  // namespace attnparity
