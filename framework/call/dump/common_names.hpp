#pragma once

#include <string>
#include <vector>

#include "framework/call/dump/dump.hpp"

namespace attnparity::inline call {

/// From "q=my_query". Throws InputError.
Rename parse_rename(const std::string& text);

/// Whether `rename` applies to the tensor that was saved as `name`.
bool applies_to(const Rename& rename, const std::string& name);

/// `word`, and the others that are read as it.
std::vector<std::string> spellings_of(const std::string& word);

/// Our name for one that was saved in a common spelling, such as `inputs.Query`; else the same.
std::string common_name(const std::string& saved);

/// Gives the tensors of a file the names of docs/reference/dumps.md, and notes what it changed. A rename comes before a
/// tensor that already has the name, which comes before one with a common name such as `Query`. Throws InputError where
/// two tensors that differ have the same claim to a name.
void adopt_common_names(Dump& dump, const std::vector<Rename>& renames);

}  // namespace attnparity::inline call
