// Faults of the LSE alone.
#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

/// `undo` gives the LSE that the backend had before its fault, from the one it returned and the row's largest score.
void offer_lse(Search& search, std::string text, const std::function<double(const RowCall&, double)>& undo) {
  const FloatFormat format = float_format(search.failure.outputs.lse->dtype());
  search.offer(std::move(text), [=](RowCall& call) {
    const Prediction prediction(call);
    const double undone = undo(call, std::max(std::ranges::max(call.scores()), call.sink));
    // The returned number was rounded at its own size, which the judge does not allow for.
    call.got_lse = std::abs(undone - prediction.lse) <= ulp(call.got_lse, format) ? prediction.lse : undone;
    call.got = prediction.out;  // The output has a diagnosis of its own.
  });
}

}  // namespace

void propose_lse_base(Search& search) {
  using std::numbers::ln2;
  offer_lse(search, "The LSE is in base 2: it is log2(e) = 1.4427 times the natural logarithm.",
            [](const RowCall& call, double) { return call.got_lse * ln2; });
  offer_lse(search, "The LSE mixes bases: log2 of the sum is added to a natural maximum.",
            [](const RowCall& call, double top) { return top + (call.got_lse - top) * ln2; });
  offer_lse(search, "The LSE mixes bases: the natural logarithm of the sum is added to a maximum in base 2.",
            [](const RowCall& call, double top) { return top + call.got_lse - top / ln2; });
}

void propose_lse_sink(Search& search) {
  offer_lse(search, "The sink is left out of the LSE.",
            [](const RowCall& call, double) { return log_add(call.got_lse, call.sink); });
}

void propose_lse_offset(Search& search) {
  offer_lse(search, "The LSE lacks the row's maximum: it is only the logarithm of the sum.",
            [](const RowCall& call, double top) { return call.got_lse + top; });
  double offset = 0;
  const std::vector<WeighedRow> suspects = search.suspects();
  for (const WeighedRow& row : suspects)
    offset += (row.call.got_lse - Prediction(row.call).lse) / static_cast<double>(suspects.size());
  if (suspects.size() < 2) return;  // Any error of one row is a constant.
  offer_lse(search, fmt::format("The LSE is offset by {:+.4g} in every row.", offset),
            [=](const RowCall& call, double) { return call.got_lse - offset; });
}

}  // namespace attnparity::inline explain
