#include "framework/explain/diagnosis/key_runs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace attnparity::inline explain {
namespace {

std::string describe_anchor(const KeyRun& run) {
  constexpr std::array anchors{"", "the query's own position", "the row's first key", "one past the row's last key"};
  if (run.anchor == KeyRun::Anchor::zero) return "";
  return fmt::format(", where n is {}{}", anchors[static_cast<int>(run.anchor)],
                     run.tile > 1 ? fmt::format(" rounded down to a tile of {}", run.tile) : "");
}

std::string describe_deed(const KeyRun& run) {
  if (run.hidden)
    return run.factor == 1 ? "ignores the mask at" : fmt::format("leaks {:.3g} of the weight of", run.factor);
  if (run.factor == 0) return "loses";
  return run.factor == 2 ? "counts twice" : fmt::format("multiplies by {:.3g} the weight of", run.factor);
}

}  // namespace

std::string describe_keys(const KeyRun& run, const Shape& shape) {
  if (run.anchor == KeyRun::Anchor::zero) {
    const Index last = std::min(run.end, shape.kv_len) - 1;
    return (run.begin == last ? fmt::format("key {}", last) : fmt::format("keys {}-{}", run.begin, last)) +
           (run.period > 0 ? fmt::format(" of every {}", run.period) : "");
  }
  const auto key = [](Index offset) { return offset == 0 ? "n" : fmt::format("n{:+}", offset); };
  if (run.begin + 1 == run.end) return "key " + key(run.begin);
  if (run.begin == -KeyRun::open) return "the keys up to " + key(run.end - 1);
  return fmt::format("the keys from {} {}", key(run.begin), run.end == KeyRun::open ? "on" : "to " + key(run.end - 1));
}

void reweigh(RowCall& call, const KeyRuns& runs) {
  const std::vector<std::uint8_t> before = call.visible;
  const KeySpan seen = span_of(before);
  for (const KeyRun& run : runs) {
    const double shift = run.factor > 0 ? std::log(run.factor) : 0;
    run.for_each(call, seen, [&](Index first, Index end) {
      for (Index j = first; j < end; ++j) {
        if ((before[j] == 0) != run.hidden || call.visible[j] != before[j]) continue;
        call.visible[j] = run.factor > 0 ? 1 : 0;
        call.bias[j] += shift;
      }
    });
  }
  call.hide_padding();
}

std::string describe(const KeyRuns& runs, const Shape& shape) {
  std::vector<std::string> parts;
  for (const KeyRun& run : runs)
    parts.push_back(fmt::format("{} {}{}", describe_deed(run), describe_keys(run, shape), describe_anchor(run)));
  return fmt::format("The softmax {}.", fmt::join(parts, ", and "));
}

}  // namespace attnparity::inline explain
