#include "tools/cli/small_cases.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <vector>

#include "framework/core/error.hpp"
#include "framework/core/file.hpp"
#include "framework/dump/writer.hpp"
#include "framework/problem/edits.hpp"
#include "reports/text.hpp"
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

std::string run_command(const std::string& dump, const std::string& backend, const Lineup& lineup,
                        const BackendOptions& options) {
  std::vector<std::string> words{"attnparity", "run", dump, "--backends", backend};
  if (lineup.plugin_of.contains(backend)) words.insert(words.end(), {"--plugin", lineup.plugin_of.at(backend)});
  if (options.device != DeviceChoice::automatic) {
    words.insert(words.end(), {"--device", options.device == DeviceChoice::cuda ? "cuda" : "host"});
  }
  if (options.aligned) words.emplace_back("--aligned");
  return shell_command(words);
}

}  // namespace

InvestigationOptions saving_small_cases(const std::optional<std::string>& folder, const Lineup& lineup,
                                        const BackendOptions& backend_options) {
  if (!folder) {
    return {.on_small_case = [](const SmallCase&, Result& result) {
      result.remarks.emplace_back("To save that case as a dump, add --save-failures DIR.");
    }};
  }
  const fs::path place = (folder->starts_with('-') ? "./" : "") + *folder;
  prepare(place);
  return {.on_small_case = [place, &lineup, backend_options](const SmallCase& small, Result& result) {
    const std::string layer = result.layer > 0 ? fmt::format(" layer {}", result.layer) : "";
    const std::string dump = place / dump_file_name(fmt::format("{} {}{}", result.backend, result.case_name, layer));
    std::vector<std::string> check{"attnparity", "check", dump};
    const auto save = [&] {
      if (write_dump(dump, small.problem, small.outputs, small.profile)) return;
      check.insert(check.end(), {"--profile", small.profile.name});
    };
    if (const std::optional<std::string> failure = try_write(save)) {
      result.remarks.push_back(fmt::format("That case was not saved: {}.", *failure));
      return;
    }
    result.replay = shell_command(check);
    result.remarks.push_back(
        is_contiguous(small.problem)
            ? "That case is saved. To call the backend on it again: " +
                  run_command(dump, result.backend, lineup, backend_options)
            : "That case is saved. It fails only with its strides, which a dump does not keep: check can judge it, "
              "but run cannot repeat it.");
  }};
}

}  // namespace attnparity::cli
