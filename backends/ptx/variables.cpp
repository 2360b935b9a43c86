#include "backends/ptx/variables.hpp"

#include <fmt/format.h>

#include <cstring>

namespace attnparity::ptx {

Variables::Variables(const File& file) {
  constexpr std::size_t most_constant_bytes = std::size_t{64} << 10;
  constexpr std::size_t most_global_bytes = std::size_t{1} << 30;
  std::size_t constant_bytes = 0;
  std::size_t global_bytes = 0;
  std::vector<std::pair<const Declaration*, std::size_t>> offsets;
  for (const Declaration& variable : file.variables) {
    if (variable.is_extern || !variable.type) continue;
    if (variable.space == Space::constant) offsets.emplace_back(&variable, place(variable, constant_bytes));
    if (variable.space == Space::global) offsets.emplace_back(&variable, place(variable, global_bytes));
    if (constant_bytes > most_constant_bytes || global_bytes > most_global_bytes ||
        offsets.size() > first_region_slot - first_variable_slot) {
      malformed(variable.line, "a file may have 28,672 variables, with 64 KiB of .const and 1 GiB of .global");
    }
  }
  constants_.resize(constant_bytes);
  globals_.resize(global_bytes);
  for (const auto& [declaration, offset] : offsets) {
    const bool is_global = declaration->space == Space::global;
    Variable variable{declaration->space, offset,
                      std::span(is_global ? globals_ : constants_).subspan(offset, declaration->size_bytes)};
    if (is_global) {
      const Address slot = first_variable_slot + regions_.size();
      regions_.push_back({fmt::format("the variable {}", declaration->name), variable.bytes});
      variable.address = start_of(regions_.back(), slot << slot_bits);
    }
    if (!variables_.emplace(declaration->name, variable).second) {
      malformed(declaration->line, fmt::format("{} is defined twice", declaration->name));
    }
  }
  for (const auto& [declaration, offset] : offsets) initialise(*declaration);
}

void Variables::initialise(const Declaration& declaration) const {
  const std::size_t element_bytes = declaration.type->bits / 8;
  std::byte* element = find(declaration.name)->bytes.data();
  for (const Operand& value : declaration.initialiser) {
    std::uint64_t bits = 0;  // Stays so for a function's address: a call through it is unsupported.
    if (value.name.empty()) {
      bits = literal_bits(value, *declaration.type, declaration.line);
    } else if (const Variable* target = find(value.name)) {
      const bool needs_window = value.kind == Operand::Kind::generic && target->space == Space::constant;
      bits = target->address + value.bits + (needs_window ? window_of(Space::constant) : 0);
    }
    std::memcpy(element, &bits, element_bytes);
    element += element_bytes;
  }
}

const Variables::Variable* Variables::find(std::string_view name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? nullptr : &found->second;
}

const Region* Variables::nearest(Address address) const {
  const Address index = (address >> slot_bits) - first_variable_slot;
  return index < regions_.size() ? &regions_[index] : nullptr;
}

}  // namespace attnparity::ptx
