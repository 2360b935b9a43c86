#pragma once

#include <map>
#include <string>
#include <vector>

#include "framework/mask/expression/program.hpp"
#include "framework/mask/expression/syntax.hpp"
#include "framework/tensor/tensor.hpp"

namespace attnparity::expression {

/// The names that mean something without a tensor. They hide any tensor of the same name.
std::vector<std::string> built_in_names();

/// Resolves names and types. The program copies the tensors that it reads. Throws InputError.
Program compile(const std::vector<Syntax>& terms, const MaskShape& shape, const std::map<std::string, Tensor>& tensors);

}  // namespace attnparity::expression
