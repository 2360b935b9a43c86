#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "backends/ptx/fault.hpp"
#include "backends/ptx/text/syntax.hpp"

namespace attnparity::ptx {

/// One instruction of the PTX, in one place where its function is inlined.
using Site = std::uint32_t;

/// Where a kernel's instructions come from.
class SourceMap {
 public:
  /// A source line with the calls that led to it.
  using Frame = int;
  static constexpr Frame no_frame = -1;

  void name_files(const File& file) { files_ = file.source_files; }
  /// `call` is where the function that holds the .loc was called.
  Frame add_frame(const Loc& loc, Frame call);
  Site add_site(int ptx_line, Frame frame);

  /// The innermost line that is the user's.
  SourceLine line_of(Site site) const;
  /// That line as "file:line", or the PTX's own.
  std::string place_of(Site site) const;
  /// ", called from file:line" for the user's outer lines.
  std::string callers_of(Site site) const;

 private:
  struct FrameRecord {
    Position position;
    Frame caller;
  };
  struct SiteRecord {
    int ptx_line;
    Frame frame;
  };

  std::vector<SourceLine> user_lines(Site site) const;

  std::map<int, std::string_view> files_;
  std::vector<FrameRecord> frames_;
  std::map<Position, Frame> latest_;
  std::vector<SiteRecord> sites_;
};

}  // namespace attnparity::ptx
