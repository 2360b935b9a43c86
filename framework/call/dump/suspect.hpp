#pragma once

#include <optional>
#include <string>

#include "framework/call/dump/unread.hpp"

namespace attnparity::inline call {

/// What a saved value holds, with false as 0; nothing if that cannot be said in numbers.
using Numbers = std::optional<std::vector<double>>;

/// One unread value of a dump, beside the call of one layer.
struct Suspect {
  std::string name;  ///< As it was saved, without that layer's prefix: --name and --ignore take it so.
  const LayerReader& reader;
  const SavedCall& call;
  const CallSettings& given;    ///< By the user, which overrides the file.
  const CallSettings& applied;  ///< With what the file added.

  /// "--name ROLE=NAME".
  std::string flag_to_read(const std::string& role) const;
  /// An item whose remedy is `how_to_read`, if it can be read, and else to ignore it.
  Unread item(Unread::Kind kind, std::string reason, const std::string& how_to_read) const;
};

// Each of these gives the item, if the value is of its kind and reading it would change anything.

// unread_results.cpp

/// Whether a tensor has the shape or the name of an output, a gradient or an LSE.
bool is_like_result(const Suspect& suspect, const Dims& dims, bool is_floating);
/// Whether its shape is akin to an output's: of another call, say, or padded, stacked or unbound.
bool is_like_another_output(const Suspect& suspect, const Dims& dims);
std::optional<Unread> unread_result(const Suspect& suspect, const Tensor& tensor);
/// By the size of the sinks, the slopes or another tensor that the scores read, in a call that has a dout.
std::optional<Unread> unread_parameter_gradient(const Suspect& suspect, const Tensor& tensor);

// unread_masks.cpp

/// Whether a tensor has the shape of a mask, and either its name or its values.
bool is_like_mask(const Suspect& suspect, const Tensor& tensor);
std::optional<Unread> unread_mask(const Suspect& suspect, const Tensor& tensor);
std::optional<Unread> unread_lengths(const Suspect& suspect, const Tensor& tensor);
/// Whether these are the lengths of the queries in a call with padding, or their offsets.
bool is_of_queries(const Shape& shape, std::vector<double> values);
/// Whether the call already keeps within these lengths of its keys, or these offsets of them.
bool keeps_within_lengths(const Problem& problem, std::vector<double> lengths);

// unapplied_settings.cpp

/// Of text such as "(8, 0)", "True" or "None".
Numbers numbers_in(const std::string& text);
/// Whether its name is one by which libraries change the maths of attention.
bool is_setting(const Suspect& suspect);
/// `meaning` is the setting that it stands for, where its own name does not say.
std::optional<Unread> unapplied_setting(const Suspect& suspect, const Numbers& value, const std::string& meaning = "");

}  // namespace attnparity::inline call
