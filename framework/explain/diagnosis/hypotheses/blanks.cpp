// Faults that leave rows blank: NaN, infinity, 0 or a marker. Each says which rows, and the judge must pass the others.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "framework/base/tensor/elements.hpp"
#include "framework/call/storage/pages.hpp"
#include "framework/explain/diagnosis/location.hpp"
#include "framework/explain/diagnosis/search.hpp"
#include "framework/judge/non_finite.hpp"

namespace attnparity::inline explain {
namespace {

bool is_blank(const RowCall& call) { return !call.got_finite() || sum_of_squares(call.got) == 0; }

bool has_blanks(const Search& search) {
  return std::ranges::any_of(search.sample(), [](const WeighedRow& row) { return row.wrong && is_blank(row.call); });
}

/// A row that sees no key may be blank, and is not judged.
void offer_blanks(Search& search, std::string text, const std::function<bool(RowCall&)>& predicted) {
  const auto edit = [=](RowCall& call) {
    if (predicted(call)) std::ranges::fill(call.visible, 0);
  };
  search.offer(std::move(text), edit, Proof::blanks);
}

/// Whether NaN or infinity lies in the view, or in the gaps between its elements. Memory past its ends is not ours.
bool spans_dead_slots(const Tensor& tensor) {
  const auto [begin, end] = tensor.extent();
  std::array<double, 1024> buffer{};
  for (Index first = begin; first < end; first += std::ssize(buffer)) {
    const auto values = std::span(buffer).first(std::min(std::ssize(buffer), end - first));
    load_elements(tensor.dtype(), tensor.bytes() + first * static_cast<Index>(size_bytes(tensor.dtype())), 1, values);
    if (!std::isfinite(sum_of_squares(values))) return true;
  }
  return false;
}

/// Blames the unused slots of a sequence's own last page if that will do, and else any of the pool.
void offer_dead_pages(Search& search) {
  const Operands& stored = search.problem.stored();
  const Index size = stored.k.size(1);
  const auto is_dead = [&](Index page, Index first_slot) {
    return std::ranges::any_of(std::array{&stored.k, &stored.v}, [&](const Tensor* pool) {
      return count_non_finite(pool->sliced(0, page, page + 1).sliced(1, first_slot, size)) > 0;
    });
  };
  const auto ends_dead = [&](Index b) {
    const Index keys = search.shape.keys(b);
    return keys % size > 0 &&
           is_dead(static_cast<Index>(stored.storage.block_table->at({b, keys / size})), keys % size);
  };
  const bool in_last_pages = std::ranges::all_of(
      search.sample(), [&](const WeighedRow& row) { return row.call.got_finite() || ends_dead(row.call.at.b); });
  if (!in_last_pages &&
      std::ranges::none_of(live_pages(search.problem.resolved()), [&](Index page) { return is_dead(page, 0); }))
    return;
  offer_blanks(
      search,
      fmt::format("NaN or infinity from slots that hold no key reaches the output. {}",
                  in_last_pages ? "Each sequence that has it has some in the unused slots of its last page, and a "
                                  "weight of 0 would not remove it."
                                : "Some sequences that have it have none in their own pages, so others are read."),
      [](const RowCall& call) { return !call.got_finite(); });
}

/// The largest magnitudes that a row's arithmetic meets, in the order of propose_overflow()'s names.
std::array<double, 5> magnitudes(const RowCall& call) {
  const Prediction row(call);
  double high = -infinity;
  for (Index j = 0; j < call.key_count(); ++j) high = call.visible[j] != 0 ? std::max(high, call.dots[j]) : high;
  const double top = std::ranges::max(call.scores());
  const double out = std::abs(std::ranges::max(row.out, {}, [](double x) { return std::abs(x); }));
  return {std::abs(high), std::abs(top), std::exp(top), std::exp(row.lse), out * std::exp(row.lse - top)};
}

/// Whether the rows are chosen by their place, not their data: the same run or period in every head that has any.
bool follow_a_pattern(const std::vector<Index>& rows, const Symptoms& symptoms, Index length) {
  std::set<Index> heads;
  std::set<Index> positions;
  for (const Index row : rows) {
    heads.insert(row / length);
    positions.insert(row % length);
  }
  Index judged = 0;
  for (const Index head : heads) {
    for (const Index i : positions) judged += symptoms.rows[head * length + i] != Symptoms::unjudged ? 1 : 0;
  }
  const std::vector<Index> list(positions.begin(), positions.end());
  return ranges_of(rows).size() == 1 ||
         (judged == std::ssize(rows) && (ranges_of(list).size() == 1 || period_of(list, length)));
}

}  // namespace

void propose_dead_memory_read(Search& search) {
  if (!has_blanks(search)) return;
  const Operands& stored = search.problem.stored();
  if (stored.storage.block_table) return offer_dead_pages(search);
  if (!spans_dead_slots(stored.v) && !spans_dead_slots(stored.k)) return;
  offer_blanks(search,
               "NaN or infinity in slots of K or V that no row should read reaches the output: a weight of 0 does not "
               "remove it.",
               [](const RowCall& call) { return !call.got_finite(); });
}

/// A row that sees nothing in the first tile that its block visits has a maximum of -inf there, and exp(-inf + inf).
void propose_empty_first_tile(Search& search) {
  if (!has_blanks(search)) return;
  for (const Index keys : {64, 128, 32, 16}) {
    for (const Index queries : {0, 128, 64, 32, 16}) {
      offer_blanks(search, fmt::format("Rows that see no key in the first tile of {} that they visit hold NaN.", keys),
                   [=, &mask = search.problem.mask()](const RowCall& call) {
                     const Index visited = queries > 0 ? span_of(mask_row(mask, call.at, queries, keys)).first : 0;
                     return span_of(call.visible).first >= visited + keys;
                   });
    }
  }
}

/// A running maximum that starts above all of a row's scores makes every weight underflow: the row is 0 or 0/0. Rows
/// that lie a little higher lose only some.
void propose_finite_first_maximum(Search& search) {
  const auto lse_of = [&search](const RowId& at) { return search.failure.oracle.exact().lse->at({at.b, at.h, at.i}); };
  double highest = -infinity;
  Index blanks_less_others = 0;
  for (const WeighedRow& row : search.sample()) {
    if (row.wrong) highest = std::max(highest, lse_of(row.call.at));
    if (row.wrong) blanks_less_others += is_blank(row.call) ? 1 : -1;
  }
  if (blanks_less_others < 0 || highest >= std::log(float_format(search.problem.dtype()).min_normal)) return;
  offer_blanks(search,
               fmt::format("Rows whose scores all lie below {:.5g} lose every weight: the running maximum starts at a "
                           "finite value above that, not at -inf.",
                           highest),
               [=](RowCall& call) {
                 const double lse = lse_of(call.at);
                 if (lse <= highest && lse > highest + std::log(fp32_format.min_normal)) std::ranges::fill(call.got, 0);
                 return lse <= highest;
               });
}

void propose_overflow(Search& search) {
  if (!has_blanks(search)) return;
  constexpr std::array names{
      "q.k, before it is scaled,", "A score", "exp of a score, from which no maximum is subtracted,",
      "The sum of exp, from which no maximum is subtracted,", "The running output, before it is divided by the sum,"};
  for (const DType type : {DType::fp16, DType::fp32}) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      offer_blanks(search,
                   fmt::format("{} overflows {} in the rows that hold NaN, infinity or 0.", names[i], dtype_name(type)),
                   [=](const RowCall& call) {
                     // Within the roundings of a 16-bit score, 2^-8 of its size, the output decides.
                     const double excess = std::log(magnitudes(call)[i] / float_format(type).max_finite);
                     const double doubt = bf16_format.unit_roundoff() * std::log(float_format(type).max_finite);
                     return excess > (is_blank(call) ? -doubt : doubt);
                   });
    }
  }
}

/// The marker is what a wrong row's last channels hold, where the reference's differ.
void propose_unwritten_output(Search& search) {
  const Evidence evidence = search.failure.evidence();
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  const Index dim = evidence.dim();
  std::vector<double> got(dim);
  std::vector<Index> rows;
  double marker = 0;
  Index from = 0;
  for (const Index row : dim > 1 ? search.symptoms.wrong_rows() : std::vector<Index>{}) {
    read_row(evidence.out, row, got);
    const Index run =
        std::find_if(got.rbegin(), got.rend(), [&](double x) { return !same(x, got.back()); }) - got.rbegin();
    const std::span<const double> centre = evidence.centre(row).last(run);
    const double breadth = std::ranges::max(centre) - std::ranges::min(centre);
    // Four equal values are no chance, unless V is constant.
    if (run < std::min<Index>(4, dim) || (std::isnormal(got.back()) && breadth < ulp(centre[0], evidence.format)))
      continue;
    if (rows.empty()) std::tie(marker, from) = std::pair(got.back(), dim - run);
    if (same(got.back(), marker)) rows.push_back(row);
  }
  // Arithmetic too can make every row NaN or infinite.
  const bool is_all =
      std::ssize(rows) + std::ranges::count(search.symptoms.rows, Symptoms::unjudged) == evidence.row_count();
  if (rows.empty() || (is_all && from == 0 && !std::isfinite(marker))) return;
  if (!follow_a_pattern(rows, search.symptoms, search.shape.q_len)) return;
  const auto edit = [=](RowCall& call) {
    if (!std::all_of(call.got.begin() + from, call.got.end(), [&](double x) { return same(x, marker); })) return;
    const Prediction prediction(call);
    std::copy(prediction.out.begin() + from, prediction.out.end(), call.got.begin() + from);
    if (from == 0) call.got_lse = prediction.lse;
  };
  search.offer(
      fmt::format("Nothing but {:g} is in {}{}, as if it was never stored.", marker, describe_rows(rows, search.shape),
                  from > 0 ? fmt::format("; channels {}-{}", from, dim - 1) : ""),
      edit, Proof::blanks);
}

}  // namespace attnparity::inline explain
