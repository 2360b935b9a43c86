#pragma once

#include <fmt/format.h>

#include <string_view>

#include "framework/base/core/error.hpp"
#include "framework/base/io/mapped_file.hpp"

namespace attnparity::inline base {

/// Takes bytes from the front of a run, and throws InputError rather than pass its end.
class ByteReader {
 public:
  /// `what` names the run in that error: "the header".
  ByteReader(std::string_view bytes, std::string_view what) : rest_(bytes), what_(what) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) {
      throw InputError(fmt::format("truncated: {} needs {} more bytes, and {} are left", what_, count, rest_.size()));
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  /// An unsigned little-endian number of at most 8 bytes.
  std::size_t number(std::size_t bytes) { return little_endian_number(take(bytes)); }

 private:
  std::string_view rest_;
  std::string_view what_;
};

}  // namespace attnparity::inline base
