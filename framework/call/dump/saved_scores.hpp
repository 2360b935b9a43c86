#pragma once

#include <set>
#include <string>
#include <vector>

#include "framework/call/dump/call_tensors.hpp"

namespace attnparity::inline call {

/// The full names of the tensors that the layer's score_mod reads. They mean nothing else, whatever they are called.
std::set<std::string> tensors_in_score_mod(const LayerReader& reader, const CallSettings& settings);

/// All but the bias, which may be saved as a mask. Throws InputError.
ScoreTerms read_terms(const LayerReader& reader, const CallSettings& settings, const MaskShape& shape);

/// Adds `dNAME` for each of the problem's parameters, where it was saved. Returns whether any was.
bool read_parameter_gradients(const LayerReader& reader, const Problem& problem, std::vector<SavedOutput>& outputs);

}  // namespace attnparity::inline call
