#include "tools/cli/small_cases.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/file.hpp"
#include "framework/call/dump/writer.hpp"
#include "framework/call/problem/edits.hpp"
#include "tools/cli/console.hpp"

namespace attnparity::cli {
namespace {

namespace fs = std::filesystem;

void prepare(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError(fmt::format("--save-failures cannot make {}: {}", folder.string(), error.message()));
  require_writable(folder / dump_file_name(""));
}

}  // namespace

Invocation on_one_backend(const Invocation& invocation, const std::string& backend, const Lineup& lineup) {
  const Invocation alone = invocation.without({"--plugin"}).with("--backends", backend);
  return lineup.plugin_of.contains(backend) ? alone.with("--plugin", lineup.plugin_of.at(backend)) : alone;
}

InvestigationOptions saving_small_cases(const std::optional<std::string>& folder, const Lineup& lineup,
                                        const Invocation& invocation) {
  if (!folder) {
    return {.on_small_case = [](const SmallCase&, Result& result) {
      result.remarks.push_back({RemarkTag::saved_case, "To save that case as a dump, add --save-failures DIR."});
    }};
  }
  const fs::path place = *folder;
  prepare(place);
  return {.on_small_case = [place, &lineup, invocation](const SmallCase& small, Result& result) {
    const std::string layer = result.layer > 0 ? fmt::format(" layer {}", result.layer) : "";
    const std::string dump = place / dump_file_name(fmt::format("{} {}{}", result.backend, result.case_name, layer));
    Invocation check = invocation.on_file("check", dump);
    const auto save = [&] {
      if (write_dump(dump, small.problem, small.outputs, small.profile)) return;
      check = check.with("--profile", small.profile.name);
    };
    if (const std::optional<std::string> failure = try_write(save)) {
      result.remarks.push_back({RemarkTag::saved_case, fmt::format("That case was not saved: {}.", *failure)});
      return;
    }
    result.replay = check.text();
    if (is_saved_compacted(small.problem)) {
      result.remarks.push_back({RemarkTag::saved_case,
                                "That case is saved, with only the pages in use of its pool: check can judge it, but "
                                "run may not repeat it."});
      return;
    }
    result.remarks.push_back(
        {RemarkTag::saved_case,
         is_contiguous(small.problem)
             ? "That case is saved. To call the backend on it again: " +
                   on_one_backend(invocation.on_file("run", dump, {"--device", "--aligned"}), result.backend, lineup)
                       .text()
             : "That case is saved. It fails only with its strides, which a dump does not keep: check can judge it, "
               "but run cannot repeat it."});
  }};
}

}  // namespace attnparity::cli
