#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/plugin/plugin_backends.hpp"
#include "backends/plugin/protocol.hpp"
#include "backends/plugin/staged_call.hpp"
#include "backends/plugin/worker_process.hpp"

namespace attnparity {

/// A call needs what the stand-in for CUDA's runtime or the PTX machine lacks.
class NotEmulated : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

/// Keeps one library loaded in a worker, and replaces the worker after it has failed. Safe to share between threads.
class PluginHost {
 public:
  /// `library` is absolute. Throws InputError.
  PluginHost(std::filesystem::path library, const PluginOptions& options);

  const std::filesystem::path& library() const { return library_; }
  const protocol::Greeting& greeting() const { return catalogue_.greeting; }
  const std::vector<protocol::BackendRecord>& backends() const { return catalogue_.backends; }

  /// Fills the call's outputs, or throws Unsupported or BackendCrash. `inspect` is then called, and may throw the
  /// latter too, which gains what the stand-in for CUDA's runtime has remarked.
  void run(const StagedCall& call, const std::function<void()>& inspect);

 private:
  struct Catalogue {
    protocol::Greeting greeting;
    std::vector<protocol::BackendRecord> backends;
  };

  /// What one backend's calls have shown.
  struct Timing {
    std::chrono::milliseconds slowest_call{0};
    bool has_hung = false;
  };

  Catalogue start_worker();
  protocol::Reply await_reply(Timing& timing);
  void exchange(const StagedCall& call);

  std::filesystem::path library_;
  std::filesystem::path program_;
  PluginOptions options_;
  std::string device_;  ///< As the worker is told it.
  Catalogue catalogue_;
  std::mutex mutex_;
  std::unique_ptr<WorkerProcess> worker_;
  std::string remark_;                       ///< The last of this call.
  std::map<std::uint32_t, Timing> timings_;  ///< By the backend's index.
};

}  // namespace attnparity
