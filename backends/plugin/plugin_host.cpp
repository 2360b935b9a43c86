#include "backends/plugin/plugin_host.hpp"

#include <fmt/format.h>

#include <utility>

#include "backends/plugin/installation.hpp"
#include "framework/core/error.hpp"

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

void PluginHost::exchange(const StagedCall& call) {
  const protocol::Request& request = call.request();
  worker_->resize_memory(request.size_bytes);
  for (const auto& piece : call.pieces()) worker_->write_memory(piece.offset_bytes, piece.bytes());
  worker_->send(request);

  const auto reply = worker_->receive<protocol::Reply>(options_.timeout);
  if (reply.status == AP_UNSUPPORTED) throw Unsupported("refused: " + reason_in(reply));
  if (reply.status != AP_OK)
    throw BackendCrash(fmt::format("failed with status {}: {}", reply.status, reason_in(reply)));
  for (const auto& piece : call.pieces()) {
    if (piece.offset_bytes >= request.outputs_offset_bytes) worker_->read_memory(piece.offset_bytes, piece.bytes());
  }
  worker_->resize_memory(0);
}

}  // namespace attnparity
