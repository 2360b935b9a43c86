#include <fmt/format.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "backends/a100.hpp"
#include "backends/plugin/unwritten.hpp"
#include "backends/ptx/machine.hpp"
#include "backends/unwritten_fill.hpp"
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

/// By the names that torch.cuda.get_device_properties has for them.
nb::dict a100_properties() {
  nb::dict properties;
  for (const char* key : {"name", "gcnArchName"}) properties[key] = fmt::format("{} (emulated)", a100::name);
  properties["total_memory"] = a100::global_bytes;
  properties["multi_processor_count"] = a100::multiprocessors;
  properties["warp_size"] = simt::warp_size;
  properties["max_threads_per_block"] = a100::most_threads;
  properties["max_threads_per_multi_processor"] = a100::multiprocessor_threads;
  properties["regs_per_multiprocessor"] = a100::multiprocessor_registers;
  properties["shared_memory_per_block"] = a100::shared_bytes_without_opt_in;
  properties["shared_memory_per_block_optin"] = a100::most_shared_bytes;
  properties["shared_memory_per_multiprocessor"] = a100::multiprocessor_shared_bytes;
  properties["L2_cache_size"] = a100::l2_bytes;
  properties["clock_rate"] = a100::clock_khz;
  properties["memory_clock_rate"] = a100::memory_clock_khz;
  properties["memory_bus_width"] = a100::memory_bus_bits;
  return properties;
}

class PtxKernel {
 public:
  PtxKernel(std::string text, std::string name)
      : module_(std::move(text)), name_(std::move(name)), signature_(module_.signature(name_)) {}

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
    if (arguments.size() != signature_.parameters.size()) {
      throw InputError(
          fmt::format("{} has {} parameters, got {}", name_, signature_.parameters.size(), arguments.size()));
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
  module.def("a100_properties", a100_properties);
  module.attr("UNWRITTEN_FILL") = std::to_integer<int>(unwritten_fill);
  module.def(
      "find_unwritten",
      [](const Problem& problem, const std::string& name, const Tensor& result) {
        return find_unwritten(problem, TensorId(name).role(), result);
      },
      "problem"_a, "name"_a, "result"_a);
  nb::class_<PtxKernel>(module, "PtxKernel")
      .def(nb::init<std::string, std::string>(), "text"_a, "name"_a)
      .def("launch", &PtxKernel::launch, "blocks"_a, "threads"_a, "shared_bytes"_a, "arguments"_a, "regions"_a);
}

}  // namespace attnparity::python
