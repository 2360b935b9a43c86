#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "framework/base/core/words.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "reports/result_summary.hpp"
#include "reports/terminal/brief.hpp"
#include "reports/terminal/sections.hpp"
#include "reports/text.hpp"

namespace attnparity {
namespace {

constexpr Index most_curves = 8;
constexpr Index full_chart_rows = 8;
constexpr Index brief_chart_rows = 5;
constexpr Index widest_curve_name = 32;
constexpr Index most_chart_columns = 84;
constexpr Index most_columns_per_layer = 7;
constexpr Index label_width = 9;

constexpr char band_mark = ':';
constexpr char overlap_mark = '*';
constexpr char non_finite_mark = '!';

char curve_mark(std::size_t curve) { return static_cast<char>('a' + curve); }

/// Errors to rows, from the bottom up, on a logarithmic scale that spans the positive, finite values.
class ErrorAxis {
 public:
  ErrorAxis(const Amplification& stack, Index rows) : top_(rows - 1) {
    include(stack.band_low);
    include(stack.band_high);
    for (const Curve& curve : leading(stack.curves, most_curves)) include(curve.rel_l2);
    if (low_ > high_) low_ = high_ = 0;
    // At least a factor of 2, so that differences of a few percent do not fill the chart.
    const double widening = std::max(0.0, 1 - (high_ - low_)) / 2;
    low_ -= widening;
    high_ += widening;
  }

  Index row(double error) const {
    if (!std::isfinite(error)) return top_;
    return error > 0 ? std::lround((std::log2(error) - low_) / (high_ - low_) * top_) : 0;
  }

  double error(Index row) const { return std::exp2(std::lerp(low_, high_, static_cast<double>(row) / top_)); }

 private:
  void include(const std::vector<double>& errors) {
    for (const double error : errors) {
      if (!std::isfinite(error) || error <= 0) continue;
      low_ = std::min(low_, std::log2(error));
      high_ = std::max(high_, std::log2(error));
    }
  }

  Index top_;
  double low_ = infinity;  ///< Both are base-2 logarithms.
  double high_ = -infinity;
};

/// Layers to columns: several columns for each of a few layers, or several layers in each column.
struct LayerAxis {
  Index layers;

  Index columns_per_layer() const { return std::clamp<Index>(most_chart_columns / layers, 1, most_columns_per_layer); }
  Index columns() const { return std::min(layers * columns_per_layer(), most_chart_columns); }
  Index first_column(Index layer) const { return layer * columns() / layers; }
  Index middle_column(Index layer) const { return first_column(layer) + columns_per_layer() / 2; }
};

class Chart {
 public:
  Chart(const Amplification& stack, Index layers, Index rows)
      : errors_(stack, rows), layers_{layers}, rows_(rows, std::string(layers_.columns(), ' ')) {
    draw_band(stack.band_low, stack.band_high);
    const auto curves = leading(stack.curves, most_curves);
    for (std::size_t i = 0; i < curves.size(); ++i) draw_curve(curves[i].rel_l2, curve_mark(i));
  }

  void add_to(Page& page) const {
    for (Index row = std::ssize(rows_) - 1; row >= 0; --row) {
      std::vector<Span> spans{{fmt::format("{:{}.1e} |", errors_.error(row), label_width), Tone::faint}};
      for (const char mark : rows_[row]) {
        const Tone tone = mark == band_mark || mark == ' ' ? Tone::plain : Tone::strong;
        if (spans.back().tone != tone) spans.push_back({"", tone});
        spans.back().text += mark;
      }
      page.line(spans);
    }
    add_layer_axis(page);
  }

 private:
  void draw_band(const std::vector<double>& low, const std::vector<double>& high) {
    for (Index layer = 0; layer < std::min({std::ssize(low), std::ssize(high), layers_.layers}); ++layer) {
      for (Index row = errors_.row(low[layer]); row <= errors_.row(high[layer]); ++row) {
        std::fill_n(rows_[row].begin() + layers_.first_column(layer), layers_.columns_per_layer(), band_mark);
      }
    }
  }

  void draw_curve(const std::vector<double>& errors, char mark) {
    for (Index layer = 0; layer < std::ssize(errors); ++layer) {
      char& cell = rows_[errors_.row(errors[layer])][layers_.middle_column(layer)];
      if (!std::isfinite(errors[layer]) || cell == non_finite_mark) {
        cell = non_finite_mark;
      } else {
        cell = cell == ' ' || cell == band_mark || cell == mark ? mark : overlap_mark;
      }
    }
  }

  void add_layer_axis(Page& page) const {
    constexpr Index most_ticks = 12;
    std::string rule(layers_.columns(), '-');
    std::string labels;
    for (Index layer = 0; layer < layers_.layers; layer += ceil_div(layers_.layers, most_ticks)) {
      rule[layers_.middle_column(layer)] = '+';
      labels.resize(layers_.middle_column(layer), ' ');
      labels += std::to_string(layer);
    }
    page.line({{fmt::format("{:>{}} +{}", "", label_width, rule), Tone::faint}});
    page.line({{fmt::format("{:>{}}  {}", "layer", label_width, labels), Tone::faint}});
  }

  ErrorAxis errors_;
  LayerAxis layers_;
  std::vector<std::string> rows_;
};

void add_curve_key(Page& page, const Amplification& stack, const Curve& curve, char mark) {
  std::vector<std::string> parts;
  if (!stack.band_high.empty()) {
    parts.push_back(curve.leaves_band_at ? fmt::format("above the band at layer {}", *curve.leaves_band_at)
                                         : "never above the band");
  }
  if (const auto [output, loss] = outcome_of(curve, stack); !loss.empty()) {
    parts.push_back(fmt::format("logits off by {} (rel L2), loss by {}", output, loss));
  } else if (!output.empty()) {
    parts.push_back(fmt::format("output off by {} (rel L2)", output));
  }
  page.paragraph({fmt::format("  {}  ", mark), Tone::strong},
                 {fmt::format("{}{}{}", curve.backend, parts.empty() ? "" : ": ", fmt::join(parts, "; ")),
                  curve.leaves_band_at ? Tone::doubtful : Tone::plain});
}

/// What the marks that belong to no one curve stand for, each after some spaces.
std::string shared_marks(const Amplification& stack) {
  const auto curves = leading(stack.curves, most_curves);
  const auto is_finite = [](const Curve& curve) {
    return std::ranges::all_of(curve.rel_l2, [](double x) { return std::isfinite(x); });
  };
  return (curves.size() > 1 ? fmt::format("   {} several curves", overlap_mark) : "") +
         (std::ranges::all_of(curves, is_finite) ? "" : fmt::format("   {} NaN or infinity", non_finite_mark));
}

void add_key(Page& page, const Amplification& stack) {
  const auto curves = leading(stack.curves, most_curves);
  for (std::size_t i = 0; i < curves.size(); ++i) add_curve_key(page, stack, curves[i], curve_mark(i));
  page.omitted(std::ssize(stack.curves) - most_curves, "curve");
  const std::string marks = shared_marks(stack);
  if (stack.band_high.empty()) {
    page.detail({marks});
    return;
  }
  const std::string loss = std::isnan(stack.reference_loss)
                               ? ""
                               : fmt::format("; their largest loss difference, {}, is a sample and not a limit",
                                             short_number(stack.band_loss_difference));
  page.paragraph({fmt::format("  {}  ", band_mark)}, {fmt::format("noise band: {} that only round{}{}",
                                                                  counted(stack.noise_stacks, "stack"), loss, marks)});
}

void add_short_key(Page& page, const Amplification& stack) {
  const auto curves = leading(stack.curves, most_curves);
  std::string key = stack.band_high.empty() ? "" : fmt::format("{} noise band (rounding alone)", band_mark);
  for (std::size_t i = 0; i < curves.size(); ++i) {
    key += fmt::format("   {} {}", curve_mark(i), clipped(printable(curves[i].backend), widest_curve_name));
  }
  page.labelled("", {key + shared_marks(stack)});
}

Index depth_of(const Amplification& stack) {
  Index layers = 0;
  for (const Curve& curve : stack.curves) layers = std::max(layers, std::ssize(curve.rel_l2));
  return layers;
}

void add_chart(Page& page, const Amplification& stack, Index rows) {
  page.heading(fmt::format("Amplification: rel L2 {} (log scale)",
                           stack.is_between_runs ? "difference of each layer's attention"
                                                 : "error of each layer's attention against an all-fp64 stack"));
  Chart(stack, depth_of(stack), rows).add_to(page);
}

}  // namespace

void add_amplification(Page& page, const Amplification& amplification) {
  if (depth_of(amplification) == 0) return;
  add_chart(page, amplification, full_chart_rows);
  add_key(page, amplification);
}

void add_brief_curve(Page& page, const Amplification& amplification) {
  if (depth_of(amplification) == 0) return;
  add_chart(page, amplification, brief_chart_rows);
  add_short_key(page, amplification);
}

}  // namespace attnparity
