#include "framework/explain/diagnosis/best_effort.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <string>
#include <utility>

#include "framework/base/core/interruption.hpp"

namespace attnparity::inline explain {

bool explain_or_remark(std::vector<Result>& results, std::string_view loss, const std::function<void()>& explain) {
  if (results.empty()) return true;
  std::vector<Result> before = results;
  std::string why;
  try {
    explain();
    return true;
  } catch (const Interrupted& stop) {
    std::rethrow_if_nested(stop);  // Subject::observe() sends what stops a backend's caller in this wrapping.
    throw;
  } catch (const std::bad_alloc&) {
    why = "out of memory";
  } catch (const std::exception& error) {
    why = error.what();
  }
  std::ranges::move(before, results.begin());  // In place: callers hold references to them.
  const auto failed = std::ranges::find(results, Verdict::fail, &Result::verdict);
  Result& result = failed != results.end() ? *failed : results.front();
  result.remarks.push_back(
      {RemarkTag::cut_short, fmt::format("{}: {}. The verdict does not depend on it.", loss, why)});
  return false;
}

}  // namespace attnparity::inline explain
