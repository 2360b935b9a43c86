#include "backends/cudart/program.hpp"

#include <fmt/format.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "backends/cudart/fat_binary.hpp"
#include "framework/base/core/error.hpp"

namespace attnparity::cudart {
namespace {

/// As in fatbinary_section.h.
struct Wrapper {
  static constexpr int right_magic = 0x466243B1;
  static constexpr int linked_version = 2;

  int magic;
  int version;
  const char* fat_binary;
  const char* const* linked_from;  ///< Ends with null. Linking drops the PTX, but these keep it.
};

/// The bytes from `start` to the end of its segment of a loaded file. Nothing else bounds a fat binary.
std::string_view mapped_from(const char* start) {
  using Bytes = std::pair<const char*, std::size_t>;
  const auto visit = [](dl_phdr_info* file, std::size_t /*size*/, void* result) {
    auto& [first, size_bytes] = *static_cast<Bytes*>(result);
    for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
      const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(first) - file->dlpi_addr - segment.p_vaddr;
      if (segment.p_type == PT_LOAD && offset < segment.p_memsz) size_bytes = segment.p_memsz - offset;
    }
    return size_bytes == 0 ? 0 : 1;
  };
  Bytes bytes{start, 0};
  ::dl_iterate_phdr(visit, &bytes);
  return {start, bytes.second};
}

std::vector<const char*> fat_binaries_of(const Wrapper& wrapper) {
  if (wrapper.magic != Wrapper::right_magic) {
    throw InputError(fmt::format("the wrapper of the library's fat binary must begin with {:#x}, got {:#x}",
                                 Wrapper::right_magic, wrapper.magic));
  }
  if (wrapper.version != Wrapper::linked_version) return {wrapper.fat_binary};
  std::vector<const char*> parts;
  for (const char* const* part = wrapper.linked_from; part != nullptr && *part != nullptr; ++part)
    parts.push_back(*part);
  return parts;
}

}  // namespace

void Program::read() {
  if (is_read_) return;
  units_.clear();
  for (const char* fat_binary : fat_binaries_of(*static_cast<const Wrapper*>(wrapper_))) {
    try {
      auto [text, architecture] = ptx_for_sm80(mapped_from(fat_binary));
      units_.push_back({std::make_unique<ptx::Module>(std::move(text)), architecture});
    } catch (const Unsupported& refusal) {
      if (refusal_.empty()) refusal_ = refusal.what();
    }
  }
  is_read_ = true;
}

bool Program::has_ptx() {
  read();
  return !units_.empty();
}

void Program::refuse(const std::string& name) const {
  throw Unsupported(refusal_.empty() ? fmt::format("the library's PTX for sm_80 has no {}", name) : refusal_);
}

const Program::Unit& Program::unit_with(const std::string& kernel) {
  read();
  for (const Unit& unit : units_) {
    if (std::ranges::count(unit.module->kernels(), kernel) > 0) return unit;
  }
  refuse(kernel);
}

std::span<std::byte> Program::variable(const std::string& name) {
  read();
  for (const Unit& unit : units_) {
    if (const auto bytes = unit.module->variable(name)) return *bytes;
  }
  refuse(name);
}

}  // namespace attnparity::cudart
