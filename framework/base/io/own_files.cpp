#include "framework/base/io/own_files.hpp"

#include <fmt/format.h>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"

namespace attnparity::inline base {

void require_replaceable(const std::filesystem::path& path, const OwnFile& kind) {
  require_writable(path);
  if (std::error_code ignored; is_stream(path) || !std::filesystem::exists(path, ignored)) return;
  const FileBytes content = map_file(path);
  if (content.view.empty() || kind.holds(content)) return;
  throw InputError(fmt::format("will not replace {}, which is not {}: give another path, or delete that file first",
                               path.string(), kind.name));
}

}  // namespace attnparity::inline base
