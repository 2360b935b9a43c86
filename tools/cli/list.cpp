#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backends/faulty/faulty_backends.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"
#include "framework/call/backend/profile.hpp"
#include "framework/call/mask/presets.hpp"
#include "scenarios/generators.hpp"
#include "scenarios/scenario.hpp"
#include "scenarios/suite.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/console.hpp"

namespace attnparity::cli {
namespace {

struct Entry {
  std::string name;
  std::string description;
};

struct Topic {
  std::string name;
  std::vector<Entry> entries;
};

std::string name_of(const auto& info) { return std::string(info.name); }
std::string name_of(const ProfileInfo& info) { return info.profile.name; }

Topic topic(const char* name, const auto& infos) {
  Topic result{name, {}};
  for (const auto& info : infos) result.entries.push_back({name_of(info), std::string(info.description)});
  return result;
}

Topic faults() {
  Topic result{"faults", {}};
  for (const Fault& fault : fault_catalogue()) {
    std::vector<std::string> variants(fault.variants.size());
    std::ranges::transform(fault.variants, variants.begin(), &FaultVariant::name);
    result.entries.push_back(
        {"faulty:" + fault.id, fmt::format("{}; variants /{}", fault.description, fmt::join(variants, " /"))});
  }
  return result;
}

std::vector<Topic> topics() {
  return {topic("backends", backend_registry()),
          topic("scenarios", builtin_scenarios()),
          topic("suites", builtin_suites()),
          topic("masks", mask_presets()),
          topic("generators", input_generators()),
          topic("profiles", builtin_profiles()),
          topic("sites", site_infos()),
          faults()};
}

void add_topic(Page& page, const Topic& topic) {
  std::size_t width = 0;
  for (const Entry& entry : topic.entries) width = std::max(width, entry.name.size());
  page.heading(topic.name);
  for (const Entry& entry : topic.entries) {
    page.paragraph({fmt::format("  {:{}}  ", entry.name, width)}, {entry.description});
  }
}

}  // namespace

std::vector<std::string> list_topics() {
  std::vector<std::string> names;
  for (const Topic& topic : topics()) names.push_back(topic.name);
  return names;
}

ExitCode execute(const ListCommand& command) {
  Page page(output_colour());
  for (const Topic& topic : topics()) {
    if (!command.topic || command.topic == topic.name) add_topic(page, topic);
  }
  if (page.text().empty()) throw InputError(unknown_name_message("topic", *command.topic, list_topics()));
  write_output(page.text());
  return ExitCode::success;
}

}  // namespace attnparity::cli
