#pragma once

#include <optional>
#include <string_view>

#include "framework/explain/sites/sites.hpp"

namespace attnparity::inline explain {

struct SiteSearchOptions {
  /// An accumulator with a step of one key is dearer to sample than all other sites together.
  bool tries_finest_accumulator = true;
};

/// The least set of sites that the errors show, if no result fails with them.
std::optional<SiteCosts> find_sites(const Failure& failure, const std::vector<Result>& diagnosed,
                                    const SiteSearchOptions& options);

Profile with_sites(Profile profile, const SiteCosts& sites);
constexpr Site sums_of(Role gradient) { return gradient == Role::dq ? Site::rounded_dq_sums : Site::rounded_dkv_sums; }

bool has_gradients(const Outputs& outputs);
bool names_cause(const std::vector<Result>& results, bool of_gradient, std::string_view id);

}  // namespace attnparity::inline explain
