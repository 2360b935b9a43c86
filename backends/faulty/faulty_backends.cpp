#include "backends/faulty/faulty_backends.hpp"

#include <fmt/format.h>

#include <utility>

#include "backends/faulty/catalogue.hpp"
#include "backends/faulty/kernel.hpp"
#include "framework/core/error.hpp"
#include "framework/core/names.hpp"

namespace attnparity {
namespace {

class FaultyBackend final : public Backend {
 public:
  FaultyBackend(std::string name, faulty::Injection inject) : name_(std::move(name)), inject_(std::move(inject)) {}
  std::string name() const override { return name_; }
  std::string device() const override { return "cpu"; }
  Profile profile() const override { return {}; }

  std::optional<std::string> unsupported(const Problem& problem) override {
    if (problem.dtype() == DType::fp64) return "it computes in fp32, and the inputs are fp64";
    return std::nullopt;
  }

  Outputs run(const Problem& problem) override {
    faulty::Call call(problem);
    inject_(call);
    return faulty::forward(call);
  }

 private:
  std::string name_;
  faulty::Injection inject_;
};

template <class Entry>
const Entry& find_named(std::string_view kind, std::string_view name, const std::vector<Entry>& entries,
                        std::string Entry::* key) {
  std::vector<std::string> known;
  for (const Entry& entry : entries) {
    if (entry.*key == name) return entry;
    known.push_back(entry.*key);
  }
  throw InputError(unknown_name_message(kind, name, known));
}

}  // namespace

const std::vector<Fault>& fault_catalogue() {
  static const std::vector<Fault> catalogue = [] {
    std::vector<Fault> all;
    for (const auto family :
         {faulty::mask_faults, faulty::score_faults, faulty::arithmetic_faults, faulty::memory_faults}) {
      for (Fault& fault : family()) all.push_back(std::move(fault));
    }
    return all;
  }();
  return catalogue;
}

std::unique_ptr<Backend> make_faulty_backend(std::string_view id) {
  const auto slash = id.find('/');
  const Fault& fault = find_named("fault", id.substr(0, slash), fault_catalogue(), &Fault::id);
  const FaultVariant& variant =
      slash == std::string_view::npos
          ? fault.variants.front()
          : find_named(fault.id + " variant", id.substr(slash + 1), fault.variants, &FaultVariant::name);
  return std::make_unique<FaultyBackend>(fmt::format("faulty:{}", id), variant.inject);
}

std::unique_ptr<Backend> make_honest_twin() {
  return std::make_unique<FaultyBackend>("honest-twin", [](faulty::Call&) {});
}

}  // namespace attnparity
