#pragma once

#include <string_view>
#include <vector>

#include "backends/ptx/decode/form.hpp"

namespace attnparity::ptx {

/// One opcode, in all its forms.
struct Entry {
  std::string_view name;
  void (*decode)(Form& form);
};
using Family = std::vector<Entry>;

Family integer_instructions();
Family bit_instructions();
Family float_instructions();  ///< These take the floating-point forms of an opcode that integers have too.
Family comparison_instructions();
Family conversion_instructions();
Family move_instructions();
Family memory_instructions();
Family atomic_instructions();
Family copy_instructions();
Family warp_instructions();
Family matrix_instructions();
Family wmma_instructions();
Family control_instructions();
Family mbarrier_instructions();

/// All of them, with that of floats first.
std::vector<Family> families();

/// Throws Lacking for an opcode that no family has.
void decode_instruction(Form& form);

}  // namespace attnparity::ptx
