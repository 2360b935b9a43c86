#include <fmt/format.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "backends/plugin/unwritten.hpp"
#include "backends/ptx/machine.hpp"
#include "framework/base/core/error.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// Its name, its address on the host, its size in bytes, and whether it is writable.
using HostRegion = std::tuple<std::string, std::uintptr_t, std::size_t, bool>;
/// A scalar's bits; or with a region's number, the offset of a pointer into it.
using KernelArgument = std::pair<std::uint64_t, std::optional<std::size_t>>;
/// The message, the finding's name, the file and the line.
using FaultFields = std::tuple<std::string, std::string, std::string, int>;

const char* name_of_finding(ptx::Finding finding) {
  using enum ptx::Finding;
  switch (finding) {
    case out_of_bounds:
      return "out-of-bounds";
    case host_address:
      return "host-address";
    case misaligned:
      return "misaligned";
    case write_to_input:
      return "write-to-input";
    case undefined_value:
      return "undefined-value";
    case race:
      return "race";
    case barrier:
      return "barrier";
    case endless_loop:
      return "endless-loop";
    case trap:
      return "trap";
    case launch:
      return "launch";
  }
  return "";
}

class PtxKernel {
 public:
  PtxKernel(std::string text, std::string name)
      : module_(std::move(text)), name_(std::move(name)), signature_(module_.signature(name_)) {}

  std::size_t parameter_count() const { return signature_.parameters.size(); }

  std::optional<FaultFields> launch(const std::array<std::int64_t, 3>& blocks, int threads, std::size_t shared_bytes,
                                    const std::vector<KernelArgument>& arguments,
                                    const std::vector<HostRegion>& regions) const {
    ptx::Memory memory;
    std::vector<ptx::Address> starts;
    starts.reserve(regions.size());
    for (const auto& [name, address, size_bytes, is_writable] : regions) {
      auto* first = reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr): torch's data_ptr()
      starts.push_back(memory.add({name, {first, size_bytes}, is_writable}));
    }
    const std::vector<std::byte> parameters = laid_out(arguments, starts);
    const simt::Launch config{{blocks[0], blocks[1], blocks[2]}, {threads, 1, 1}, shared_bytes};
    try {
      run_without_gil([&] { module_.launch(name_, config, parameters, memory); });
    } catch (const ptx::KernelFault& fault) {
      return FaultFields{fault.what(), name_of_finding(fault.finding()), fault.where().file, fault.where().line};
    }
    return std::nullopt;
  }

 private:
  std::vector<std::byte> laid_out(const std::vector<KernelArgument>& arguments,
                                  const std::vector<ptx::Address>& starts) const {
    if (arguments.size() != parameter_count()) {
      throw InputError(fmt::format("{} has {} parameters, got {}", name_, parameter_count(), arguments.size()));
    }
    std::vector<std::byte> bytes(signature_.parameter_bytes);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const auto& [bits, region] = arguments[i];
      const std::uint64_t value = bits + (region ? starts.at(*region) : 0);
      const ptx::Parameter& place = signature_.parameters[i];
      std::memcpy(&bytes[place.offset_bytes], &value, std::min(place.size_bytes, sizeof value));
    }
    return bytes;
  }

  ptx::Module module_;
  std::string name_;
  ptx::Signature signature_;
};

}  // namespace

void bind_ptx(nb::module_& module) {
  const nb::exception<Unsupported> unsupported(module, "Unsupported", PyExc_RuntimeError);
  module.attr("MOST_SHARED_BYTES") = ptx::most_shared_bytes;
  module.def(
      "find_unwritten",
      [](const Problem& problem, const std::string& name, const Tensor& result) {
        return find_unwritten(problem, TensorId(name).role(), result);
      },
      "problem"_a, "name"_a, "result"_a);
  nb::class_<PtxKernel>(module, "PtxKernel")
      .def(nb::init<std::string, std::string>(), "text"_a, "name"_a)
      .def_prop_ro("parameter_count", &PtxKernel::parameter_count)
      .def("launch", &PtxKernel::launch, "blocks"_a, "threads"_a, "shared_bytes"_a, "arguments"_a, "regions"_a);
}

}  // namespace attnparity::python
