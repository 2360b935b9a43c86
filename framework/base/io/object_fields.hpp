#pragma once

#include <functional>
#include <optional>
#include <string>

#include "framework/base/io/pickle.hpp"

namespace attnparity::inline base {

// What can be told of a pickled object without its class: whether it is only a container, and what it holds.

/// The plain value, if `value` is a namedtuple, a Counter, or of a subclass of tuple, str or a number. Otherwise
/// `value` itself.
const Pickled& plain_form(const Pickled& value);
const Pickled& plain_form(Pickled&&) = delete;

/// "an object of the class argparse.Namespace"; nothing for a list or a dictionary, of whatever class.
std::optional<std::string> describe_object(const Pickled& value);

using FieldVisitor = std::function<void(const std::string& name, const Pickled& field)>;

/// Visits the items, entries and attributes of a container or an object. What an object was pickled with under no name
/// is "args.N" or "state.N", and is passed over if it is a field already or can hold no tensor. Returns how many values
/// were passed over.
std::size_t for_each_field(const Pickled& value, const FieldVisitor& visit);

}  // namespace attnparity::inline base
