#include "backends/ptx/instructions/table.hpp"

#include <span>
#include <unordered_map>

namespace attnparity::ptx {
namespace {

auto by_name(std::span<const Family> families) {
  std::unordered_map<std::string_view, Entry> entries;
  for (const Family& family : families) {
    for (const Entry& entry : family) entries.emplace(entry.name, entry);
  }
  return entries;
}

}  // namespace

std::vector<Family> families() {
  return {float_instructions(),      integer_instructions(), bit_instructions(),    comparison_instructions(),
          conversion_instructions(), move_instructions(),    memory_instructions(), atomic_instructions(),
          copy_instructions(),       warp_instructions(),    matrix_instructions(), wmma_instructions(),
          control_instructions(),    mbarrier_instructions()};
}

void decode_instruction(Form& form) {
  static const std::vector<Family> all = families();
  static const auto of_floats = by_name(std::span(all).first(1));
  static const auto others = by_name(std::span(all).subspan(1));
  const auto& entries = of_floats.contains(form.name()) && form.is_float() ? of_floats : others;
  const auto found = entries.find(form.name());
  Form::only_if(found != entries.end());
  found->second.decode(form);
}

}  // namespace attnparity::ptx
