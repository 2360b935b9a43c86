#pragma once

#include <functional>
#include <optional>
#include <string>

#include "framework/call/problem/problem.hpp"

// The dropout mask that a kernel draws for itself.

namespace attnparity::inline judge {

/// [Lk, Dv]: a V under which channel c of the output is the weight of key `first_key` + c.
Tensor one_hot_values(const Problem& problem, Index first_key);

/// The weights that a kernel keeps. `output_for` gives its output from one seed, with Q = 0 and a V of
/// one_hot_values(). Nothing if it does not draw the same mask twice.
std::optional<Tensor> read_kept_weights(const Problem& problem, const std::function<Tensor(const Tensor&)>& output_for);

/// The same of a backend, whose output for a call `forward` gives. Throws Unsupported where that gives nothing.
Tensor recover_mask(const Problem& problem, const std::function<Tensor(const Problem&)>& forward);

// Each says why the visible pairs of `kept` are no independent draws at the problem's rate. An honest kernel gets an
// answer with a chance below `alpha`.

/// Over all of them, or in one batch entry, head, row, key or tile.
std::optional<std::string> flaw_in_rate(const Problem& problem, const Tensor& kept, double alpha);
std::optional<std::string> repeat_in_mask(const Problem& problem, const Tensor& kept, double alpha);

}  // namespace attnparity::inline judge
