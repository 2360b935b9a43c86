#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/ptx/machine.hpp"

namespace attnparity::cudart {

/// The device code that one object file registers. It is read when it is first used.
class Program {
 public:
  struct Unit {
    std::unique_ptr<ptx::Module> module;
    int architecture;
  };

  /// `wrapper` is what __cudaRegisterFatBinary is given.
  explicit Program(const void* wrapper) : wrapper_(wrapper) {}

  /// These three throw InputError for malformed code, and the last two Unsupported if no PTX for sm_80 has that name.
  bool has_ptx();
  const Unit& unit_with(const std::string& kernel);
  std::span<std::byte> variable(const std::string& name);

  /// Why a unit was left out; empty if none was.
  const std::string& refusal() const { return refusal_; }

 private:
  void read();
  [[noreturn]] void refuse(const std::string& name) const;

  const void* wrapper_;
  std::vector<Unit> units_;  ///< Several after -rdc=true.
  bool is_read_ = false;
  std::string refusal_;
};

}  // namespace attnparity::cudart
