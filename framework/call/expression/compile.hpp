#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/base/tensor/tensor.hpp"
#include "framework/call/expression/program.hpp"
#include "framework/call/expression/syntax.hpp"

namespace attnparity::inline call::expression {

/// The names that mean something without a tensor. They hide any tensor of the same name.
std::vector<std::string> built_in_names(Purpose purpose);

/// The tensors that an expression names, each once, in order of appearance. Throws InputError for bad syntax.
std::vector<std::string> tensor_names(Purpose purpose, std::string_view source);

/// Its words such as `causal`, each of which lays a diagonal. Throws InputError for bad syntax.
std::vector<std::string> presets_in(std::string_view source);

/// Without comments, and with one space for each gap.
std::string on_one_line(std::string_view source);

/// Resolves names and types. The program copies the tensors that it reads. Throws InputError.
Program compile(Purpose purpose, const std::vector<Syntax>& terms, const MaskShape& shape,
                const std::map<std::string, Tensor>& tensors);

}  // namespace attnparity::inline call::expression
