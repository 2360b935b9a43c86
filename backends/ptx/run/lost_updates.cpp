#include "backends/ptx/run/lost_updates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/ptx/run/block.hpp"
#include "framework/base/core/words.hpp"

namespace attnparity::ptx {

void LostUpdates::add(const std::vector<Rewrite>& rewrites) {
  if (rewrites_.size() < most_rewrites) rewrites_.insert(rewrites_.end(), rewrites.rbegin(), rewrites.rend());
}

void LostUpdates::require_none(const Grid& grid) {
  const auto refuse = [&](const char* who, const auto& are_rivals) {
    const auto first = std::ranges::adjacent_find(rewrites_, [&](const Rewrite& a, const Rewrite& b) {
      return a.address == b.address && a.digest != b.digest && are_rivals(a, b);
    });
    if (first == rewrites_.end()) return;
    const Rewrite& second = first[1];
    const Region& region = *grid.nearest(second.address);
    throw_fault(Finding::race, grid, second.block, second.thread, second.site,
                fmt::format("a race on global memory: two {} read {}, and write different values to its byte {} with "
                            "no atomic; the other does at {}",
                            who, region.name,
                            with_commas(static_cast<Index>(second.address - start_of(region, second.address))),
                            grid.program.source.place_of(first->site)));
  };
  const auto place_and_block = [](const Rewrite& rewrite) { return std::pair(rewrite.address, rewrite.block); };
  std::ranges::stable_sort(rewrites_, {}, place_and_block);
  refuse("warps", [](const Rewrite& a, const Rewrite& b) {
    return a.block == b.block && a.time == b.time && a.thread / warp_size != b.thread / warp_size;
  });
  rewrites_.erase(std::ranges::unique(rewrites_, {}, place_and_block).begin(), rewrites_.end());  // Keeps each last.
  refuse("blocks", [](const Rewrite&, const Rewrite&) { return true; });
}

}  // namespace attnparity::ptx
