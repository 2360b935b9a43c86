#include "framework/runs/compare/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/record/layer_name.hpp"
#include "framework/runs/check/comparison.hpp"
#include "framework/runs/compare/conclusion.hpp"
#include "framework/runs/compare/findings.hpp"
#include "framework/runs/compare/same_sequences.hpp"

namespace attnparity::inline runs {
namespace {

/// The most that a difference is taken to grow from one layer to the next. `./dev bench models` measures how much it
/// does.
constexpr double largest_jump = 32;

class Diff {
 public:
  Diff(const RunSide& a, const RunSide& b, const Closeness& closeness, CallLog& log)
      : a_(a), b_(b), closeness_(closeness), log_(log) {}

  void compare_calls() {
    const std::vector<TracedCall>& xs = a_.truth().calls;
    const std::vector<TracedCall>& ys = b_.truth().calls;
    const auto pairs_up = [](const TracedCall& x, const TracedCall& y) { return x.layer == y.layer && pair_up(x, y); };
    const auto [x, y] = std::ranges::mismatch(xs, ys, pairs_up);
    if (x == xs.begin()) {
      throw InputError(
          fmt::format("the dumps must begin with the same call, got layer {} with an output of {} in {}, and layer {} "
                      "with {} in {}",
                      x->layer, format_dims(x->out.shape()), a_.name, y->layer, format_dims(y->out.shape()), b_.name));
    }
    if (x != xs.end() || y != ys.end()) {
      log_.ask({Asked::Kind::run, "unpaired",
                fmt::format("Only the first {} of the dumps pair up.", counted(x - xs.begin(), "call")),
                "Save the same calls in both, or leave the others out with --ignore."});
    }
    for (Index i = 0; i < x - xs.begin(); ++i) compare(xs[i], ys[i]);
  }

  void compare_outputs() {
    for (const auto& [name, value] : a_.truth().outputs) {
      const auto other = std::ranges::find(b_.truth().outputs, name, &NamedOutput::name);
      if (other == b_.truth().outputs.end()) {
        log_.ask({Asked::Kind::tensor, name, fmt::format("Only {} holds '{}'.", a_.name, name),
                  "Save it in both, or give --ignore " + shell_quoted(name) + '.'});
        continue;
      }
      const double error = relative(distance(other->value, value), magnitude(value));
      if (error > largest_jump * inherited_) {
        fail({{.tensor = "output"}, fmt::format("They differ in {}, by {:.2g} (relative L2).", name, error)});
      } else if (error > 0) {
        leave_open(name);
      }
    }
  }

  void add_to(Report& report) const {
    report.pairs = pairs_.pairs;
    report.amplifications = {{.case_name = log_.name(),
                              .curves = {curve_},
                              .band_low = {},
                              .band_high = {},
                              .reference_loss = NAN,
                              .is_between_runs = true}};
  }

 private:
  void compare(const TracedCall& x, const TracedCall& y) {
    const CallDistances got = measure_calls(x, y);
    const bool has_same_inputs = got.q == 0 && got.k == 0 && got.v == 0;
    const double limit = has_same_inputs ? std::max(a_.roundoff(), b_.roundoff()) : largest_jump * inherited_;
    // Each output has been judged by its own inputs, so only they can jump.
    const CallDistances limits{limit, limit, limit, limit, infinity};
    if (got.exceeds(limits) || (has_same_inputs && measure_calls(exact(x), exact(y)).out > limit)) {
      fail(name_difference(x, y, {a_.name, b_.name}, limits));
    } else if (!has_same_inputs) {
      leave_open("the inputs of " + layer_name(x.layer, x.name));
    }
    inherited_ = std::max({inherited_, got.has_moved_keys(limits) ? 0 : std::max(got.scores, got.v), got.out});
    curve_.rel_l2.push_back(got.out);
    const TracedCall own = without_padding(x, y);
    const auto real_rows = [&](const Tensor& out) { return stored_result(own.problem, Role::out, out); };
    add_pairs({{a_.name, real_rows(own.out)}, {b_.name, real_rows(without_padding(y, x).out)}}, closeness_, log_.name(),
              x.layer, has_same_inputs ? Mode::isolated : Mode::propagated, pairs_);
  }

  TracedCall exact(const TracedCall& call) const {
    return {call.layer, call.name, call.problem, log_.make_oracle()(call.problem)->exact().out};
  }

  void fail(const Difference& difference) {
    if (std::exchange(has_failed_, true)) return;
    const std::string text = difference.text + " Rounding makes no such jump.";
    offer_difference({difference.place, text}, log_);
    if (log_.has_failed(a_.name) || log_.has_failed(b_.name)) return;
    Result failure = run_result(log_, Returned::outputs, both(), Verdict::fail, text);
    failure.layer = difference.place.layer.value_or(0);
    failure.stats.budget_used = infinity;
    log_.add(std::move(failure));
  }

  void leave_open(const std::string& what) {
    log_.ask({Asked::Kind::run, both(),
              fmt::format("The dumps differ from {} on, by no more than rounding could. So could a small bug.", what),
              "To tell, give one side as a function: ap.compare(run, path)."});
  }

  std::string both() const { return fmt::format("{} vs {}", a_.name, b_.name); }

  const RunSide& a_;
  const RunSide& b_;
  Closeness closeness_;
  CallLog& log_;
  /// The largest difference so far. Even fp32 code may round as TF32 does.
  double inherited_ = std::max({a_.roundoff(), b_.roundoff(), float_format(DType::fp16).unit_roundoff()});
  bool has_failed_ = false;
  Curve curve_{.backend = both(), .rel_l2 = {}, .logits_rel_l2 = NAN, .loss = NAN};
  Report pairs_;
};

}  // namespace

Report diff_recordings(const std::array<std::filesystem::path, 2>& paths, const std::array<std::string, 2>& names,
                       const DumpOptions& options, const OracleFactory& make_oracle, const Progress& progress) {
  CallLog log(fmt::format("{} and {}", names[0], names[1]), {names[0], names[1]}, make_oracle);
  RunSide a{names[0]};
  RunSide b{names[1]};
  read_recording(paths[0], options, nullptr, a, log, progress);
  read_recording(paths[1], options, &a.truth(), b, log, progress);
  log.record().runs = {.covers = "Also whether the two agree, call by call."};
  for (const TracedCall& call : a.truth().calls) {
    log.record().layers.resize(call.layer);
    log.record().layers.push_back(call.name);
  }
  Diff diff(a, b, options.closeness, log);
  diff.compare_calls();
  diff.compare_outputs();
  Report report = log.report();
  diff.add_to(report);
  add_findings({}, report);
  return report;
}

}  // namespace attnparity::inline runs
