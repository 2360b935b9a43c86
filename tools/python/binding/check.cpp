#include "framework/harness/check.hpp"

#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>

#include "framework/core/error.hpp"
#include "framework/core/version.hpp"
#include "framework/dump/layout.hpp"
#include "framework/dump/upcast.hpp"
#include "reference/reference.hpp"
#include "tools/python/binding/bindings.hpp"
#include "tools/python/binding/without_gil.hpp"

namespace attnparity::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// The checker speaks of the program's flags and a dump's tensors, where a Python user gave keywords.
std::string with_keywords(std::string text, const std::string& mask_name) {
  const auto replace = [&](const std::string& words, const std::string& others) {
    if (const std::size_t at = text.find(words); at != std::string::npos) text.replace(at, words.size(), others);
  };
  for (const Layout& layout : layouts) {
    replace(fmt::format("--layout {}", layout.name), fmt::format("layout=\"{}\"", layout.name));
  }
  replace("the boolean tensor 'mask'", "from " + mask_name);
  replace("the additive tensor 'mask'", "from " + mask_name);
  const std::size_t flag_only = text.find(", or give --masked-at");
  return flag_only == std::string::npos ? text : text.substr(0, flag_only) + ".";
}

const Tensor& tensor_of(const Dump& dump, const char* name) { return std::get<Tensor>(dump.tensors.at(name)); }

/// The 16-bit type that holds every value of the call's inputs and output, if q is stored in a wider one.
std::optional<DType> dtype_before_upcast(const Dump& dump) {
  if (is_16_bit_float(tensor_of(dump, "q").dtype())) return std::nullopt;
  for (const DType dtype : {DType::bf16, DType::fp16}) {
    const auto fits = [&](const char* name) {
      return !dump.tensors.contains(name) || converted_if_exact(tensor_of(dump, name), dtype).dtype() == dtype;
    };
    if (std::ranges::all_of(std::array{"q", "k", "v", "out", "dout"}, fits)) return dtype;
  }
  return std::nullopt;
}

/// A file may have forced an upcast, and gets its dtype back. A tensor in memory is judged as what it is, or else a
/// kernel that wrongly computes in 16 bits would pass; but a failure says what else it may mean.
void remark_on_upcast(Result& failure, const Dump& dump, CheckOptions options) {
  const std::optional<DType> narrow = dtype_before_upcast(dump);
  if (!narrow) return;
  options.dtype = dtype_name(*narrow);
  const bool passes = overall_verdict(check_dumps({dump}, options, make_oracle)) == Verdict::pass;
  if (passes && !options.sample_rows) failure.remarks.clear();  // They seek another cause for its roundings.
  failure.remarks.insert(
      failure.remarks.begin(),
      fmt::format("The call is judged as {0}, which q is, but q, k, v and out hold only {1} values{2}. If the kernel "
                  "ran in {1}, pass those tensors themselves, without a cast such as .float().",
                  dtype_name(tensor_of(dump, "q").dtype()), *options.dtype,
                  passes ? fmt::format(", and as {} it would pass", *options.dtype) : ""));
}

Report check_dump(const Dump& dump, const CheckOptions& options, const std::string& mask_name) {
  try {
    Report report = check_dumps({dump}, options, make_oracle);
    const auto failure = std::ranges::find(report.results, Verdict::fail, &Result::verdict);
    if (failure != report.results.end()) remark_on_upcast(*failure, dump, options);
    report.provenance.version = version();
    for (std::string& note : report.notes) note = with_keywords(note, mask_name);
    return report;
  } catch (const InputError& error) {
    throw InputError(with_keywords(error.what(), mask_name));
  }
}

Report check_tensors(const std::string& name, const std::map<std::string, Tensor>& tensors,
                     const std::optional<std::string>& mask, const std::string& mask_name, bool is_causal,
                     std::optional<double> scale, std::optional<double> softcap, const std::string& layout,
                     const std::string& profile, std::optional<Index> sample_rows) {
  const CheckOptions options{.mask = mask,
                             .causal = is_causal ? std::optional(Alignment::top_left) : std::nullopt,
                             .scale = scale,
                             .softcap = softcap,
                             // The checker doubts an unlikely shape only if no layout was chosen.
                             .layout = layout == layouts.front().name ? std::nullopt : std::optional(layout),
                             .profile = load_profile(profile),
                             .sample_rows = sample_rows};
  const Dump dump{name, {tensors.begin(), tensors.end()}};
  return without_gil([&] { return check_dump(dump, options, mask_name); });
}

}  // namespace

void bind_check(nb::module_& module) {
  nb::list names;
  for (const Layout& layout : layouts) names.append(std::string(layout.name));
  module.attr("LAYOUTS") = nb::tuple(names);

  module.def("check_tensors", check_tensors, "name"_a, "tensors"_a, nb::kw_only(), "mask"_a.none(), "mask_name"_a,
             "is_causal"_a, "scale"_a.none(), "softcap"_a.none(), "layout"_a, "profile"_a, "sample_rows"_a.none());
}

}  // namespace attnparity::python
