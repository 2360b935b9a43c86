#include "backends/ptx/source_map.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace attnparity::ptx {
namespace {

bool is_in_library(const SourceLine& line) {
  constexpr std::array folders{"/triton/language/", "/include/cccl/",    "/include/cub/",     "/include/cuda/",
                               "/usr/local/cuda",   "-linux/include/",   "/cuda/include/",    "/nvidia/cu",
                               "/include/cute/",    "/include/cutlass/", "/attnparity/simt/", "/usr/include/"};
  const std::string path = std::filesystem::path(line.file).lexically_normal().string();
  return std::ranges::any_of(folders, [&](const char* folder) { return path.find(folder) != std::string::npos; });
}

}  // namespace

SourceMap::Frame SourceMap::add_frame(const Loc& loc, Frame call) {
  if (loc.inlined_at) {
    // It names the latest .loc of that position, which has the rest of the chain.
    const auto found = latest_.find(*loc.inlined_at);
    call = found == latest_.end() ? add_frame({*loc.inlined_at, std::nullopt}, call) : found->second;
  }
  frames_.push_back({loc.position, call});
  return latest_[loc.position] = static_cast<Frame>(frames_.size() - 1);
}

Site SourceMap::add_site(int ptx_line, Frame frame) {
  sites_.push_back({ptx_line, frame});
  return static_cast<Site>(sites_.size() - 1);
}

std::vector<SourceLine> SourceMap::user_lines(Site site) const {
  std::vector<SourceLine> lines;
  for (Frame frame = sites_[site].frame; frame != no_frame; frame = frames_[frame].caller) {
    const Position& position = frames_[frame].position;
    const auto file = files_.find(position.file);
    if (file != files_.end() && position.line > 0) lines.push_back({std::string(file->second), position.line});
  }
  if (!std::ranges::all_of(lines, is_in_library)) std::erase_if(lines, is_in_library);
  return lines;
}

SourceLine SourceMap::line_of(Site site) const {
  const std::vector<SourceLine> lines = user_lines(site);
  return lines.empty() ? SourceLine{} : lines.front();
}

std::string SourceMap::place_of(Site site) const {
  const SourceLine where = line_of(site);
  if (where.line > 0) return fmt::format("{}:{}", where.file, where.line);
  return fmt::format("line {} of the PTX{}", sites_[site].ptx_line,
                     files_.empty() ? " (compile with -lineinfo for the source's)" : "");
}

std::string SourceMap::callers_of(Site site) const {
  constexpr std::size_t most_lines = 4;
  const std::vector<SourceLine> lines = user_lines(site);
  std::string text;
  for (std::size_t index = 1; index < std::min(lines.size(), most_lines); ++index) {
    text += fmt::format(", {}from {}:{}", index == 1 ? "called " : "",
                        std::filesystem::path(lines[index].file).filename().string(), lines[index].line);
  }
  return text;
}

}  // namespace attnparity::ptx
