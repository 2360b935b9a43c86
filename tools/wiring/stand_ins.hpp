#pragma once

#include <memory>
#include <string>
#include <utility>

#include "framework/call/dump/saved_call.hpp"

// Backends for what is not simply a kernel that can be called.

namespace attnparity {

/// Gives an output that was saved.
class SavedBackend final : public Backend {
 public:
  explicit SavedBackend(SavedOutput saved) : saved_(std::move(saved)) {}

  std::string name() const override { return saved_.backend; }
  std::string device() const override { return "unknown"; }
  Profile profile() const override { return saved_.profile; }
  Features features() const override { return all_features(); }
  Outputs run(const Problem& /*problem*/) override { return saved_.outputs; }

 private:
  SavedOutput saved_;
};

/// A backend under a profile of the user's choice; or, with no backend, a kernel that is known by its profile alone.
class ProfiledBackend final : public Backend {
 public:
  explicit ProfiledBackend(Profile profile, std::unique_ptr<Backend> backend = nullptr)
      : profile_(std::move(profile)), backend_(std::move(backend)) {}

  std::string name() const override { return backend_ ? backend_->name() : "kernel"; }
  std::string device() const override { return backend_ ? backend_->device() : "unknown"; }
  Profile profile() const override { return profile_; }
  Features features() const override { return backend_ ? backend_->features() : Features{}; }
  std::optional<std::string> obstacle(const Problem& problem) override {
    return backend_ ? backend_->unsupported(problem) : "only its profile is known, so it has no output to judge";
  }
  Outputs run(const Problem& problem) override {
    if (const auto why = unsupported(problem)) throw Unsupported(*why);
    return backend_->run(problem);
  }
  Gradients backward(const Problem& problem, const Outputs& forward) override {
    return backend_ ? backend_->backward(problem, forward) : Backend::backward(problem, forward);
  }

 private:
  Profile profile_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace attnparity
