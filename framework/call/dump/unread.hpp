#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "framework/call/dump/saved_call.hpp"

namespace attnparity::inline call {

/// A value of a dump that was not read, and that looks as if it was meant to count.
struct Unread {
  enum class Kind {
    result,   ///< It may be wrong, but the call was read rightly without it.
    tensor,   ///< It may be part of the call, as a mask or lengths are.
    setting,  ///< Likewise.
  };
  Kind kind;
  std::string name;    ///< As it was saved.
  std::string reason;  ///< Follows the name: "has the shape of an output, and was not judged".
  std::string remedy;  ///< A sentence that names the flags.
};

/// Finds what the layers of one dump leave unread.
class UnreadFinder {
 public:
  UnreadFinder(const Dump& dump, const std::vector<Layer>& layers);

  /// `reader` has read `call` and nothing else, as the user's `given` said. A value that would change nothing in the
  /// call is left out.
  std::vector<Unread> in_layer(const LayerReader& reader, const SavedCall& call, const CallSettings& given) const;

 private:
  /// The names of tensors, settings and strings, by the prefix of the layer that they are about; "" is every layer.
  std::map<std::string, std::vector<std::string>> names_;
  bool has_unprefixed_layer_ = false;  ///< It answers for the results that have no prefix.
};

}  // namespace attnparity::inline call
