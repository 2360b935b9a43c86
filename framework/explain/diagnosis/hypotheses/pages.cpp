// Faults in which page, and which of its slots, a key is read from.
#include "framework/call/storage/pages.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "framework/base/core/interruption.hpp"
#include "framework/explain/diagnosis/hypotheses/misread_keys.hpp"
#include "framework/explain/diagnosis/search.hpp"

namespace attnparity::inline explain {
namespace {

/// The page that a kernel takes for entry i of sequence b.
using PageOf = std::function<Index(Index b, Index i)>;

void offer_pages(Search& search, std::string text, const PageOf& page_of, Proof proof = Proof::judge) {
  const auto address = [=](const Tensor& pool, Index b, Index j) {
    return pool.offset_elems({page_of(b, j / pool.size(1)), j % pool.size(1)});
  };
  search.offer(std::move(text), MisreadKeys(search.problem, address), proof);
}

/// What lies at a wrapped offset is known only inside the pool. Outside, it may be memory that was never written, or
/// the pool's end, to which Python takes a negative index.
void offer_narrow_offsets(Search& search) {
  const Tensor& k = search.problem.stored().k;
  enum class Lands { wrapped, from_end, on_zeros };
  for (const Index unit : std::set{Index{1}, static_cast<Index>(size_bytes(k.dtype()))}) {
    for (const int bits : {31, 32}) {
      const Index limit = (Index{1} << bits) / unit;
      if (std::max(k.extent().end_elems, search.problem.stored().v.extent().end_elems) <= limit) continue;
      for (const Lands lands : {Lands::wrapped, Lands::from_end, Lands::on_zeros}) {
        const auto address = [=, own = own_address(search.problem)](const Tensor& pool, Index b, Index j) {
          const Index offset = own(pool, b, j);
          if (offset < limit) return offset;
          if (lands == Lands::on_zeros) return address_of_zeros;
          const bool is_negative = lands == Lands::from_end && offset / limit % 2 == 1;
          return offset % limit + (is_negative ? pool.extent().end_elems - limit : 0);
        };
        search.offer(fmt::format("A page's offset is computed in 32 bits: keys that lie 2^{} {} or more into the pool "
                                 "are read from elsewhere.",
                                 bits, unit == 1 ? "elements" : "bytes"),
                     MisreadKeys(search.problem, address));
      }
    }
  }
}

void offer_misread_tables(Search& search) {
  const Resolved& call = search.problem.resolved();
  const Tensor& table = *call.operands.storage.block_table;
  const Index batch = table.size(0);
  const Index columns = table.size(1);
  const auto entry = [=, &table](Index flat) {
    return flat >= 0 && flat < batch * columns ? static_cast<Index>(table.at({flat / columns, flat % columns})) : -1;
  };
  const auto sorted = std::make_shared<std::vector<std::vector<Index>>>();
  for (Index b = 0; b < batch; ++b) std::ranges::sort(sorted->emplace_back(pages_of(call, b)));
  offer_pages(search, "Each sequence's pages are read in sorted order, not in the table's.",
              [=](Index b, Index i) { return (*sorted)[b][i]; });
  offer_pages(search, "Only each sequence's first page is looked up: the others are taken to follow it in the pool.",
              [=](Index b, Index i) { return entry(b * columns) + i; });
  const auto ignored = [&](const std::string& page, const PageOf& page_of) {
    offer_pages(search, fmt::format("The block table is ignored: entry i of sequence b is taken to be page {}.", page),
                page_of);
  };
  ignored("i", [](Index, Index i) { return i; });
  ignored(fmt::format("{} b + i", columns), [=](Index b, Index i) { return b * columns + i; });
  const auto misread = [&](const std::string& how, const PageOf& flat) {
    offer_pages(search, fmt::format("The block table is misread: {}.", how),
                [=](Index b, Index i) { return entry(flat(b, i)); });
  };
  misread("every sequence has the row of sequence 0", [](Index, Index i) { return i; });
  misread("each sequence has the next one's row", [=](Index b, Index i) { return (b + 1) % batch * columns + i; });
  misread("each sequence has the row before its own",
          [=](Index b, Index i) { return (b + batch - 1) % batch * columns + i; });
  misread("a row's first entry is used for all its pages", [=](Index b, Index) { return b * columns; });
  misread("it is taken to be transposed", [=](Index b, Index i) { return i * batch + b; });
  for (const Index stride :
       std::set{columns - 1, columns + 1, ceil_div(call.shape.kv_len, call.operands.k.size(1)), Index{1}}) {
    misread(fmt::format("its rows are taken to lie {} apart, not {}", stride, columns),
            [=](Index b, Index i) { return b * stride + i; });
  }
  for (const Index by : {1, -1}) {
    misread(fmt::format("entry i{:+} is used for entry i", by), [=](Index b, Index i) { return b * columns + i + by; });
    offer_pages(search, fmt::format("Page n{:+} is read for page n.", by),
                [=](Index b, Index i) { return entry(b * columns + i) + by; });
  }
}

/// Of a kernel whose tiles do not divide a page.
void offer_misfitted_tiles(Search& search) {
  const Index size = search.problem.stored().k.size(1);
  std::set<Index> ends{size - 1};
  for (const Index tile : {64, 128, 32, 16, 256, 8}) {
    ends.insert({size / tile * tile, tile});
    if (size % tile == 0) continue;
    const auto address = [=, own = own_address(search.problem)](const Tensor& pool, Index b, Index j) {
      return own(pool, b, j / tile * tile) + j % tile * pool.stride(1);
    };
    search.offer(
        fmt::format("Tiles of {} keys run on past the end of a page of {}, into the pool's next page.", tile, size),
        MisreadKeys(search.problem, address));
  }
  for (const Index end : ends) {
    if (end == 0 || end >= size) continue;
    const KeyRuns lost{{.begin = end, .end = size, .period = size}};
    search.offer(fmt::format("The end of each page is lost: of its {} keys, only the first {} count.", size, end),
                 [=](RowCall& call) { reweigh(call, lost); });
  }
}

/// The sums of w v over some keys, and then of w.
using WeightedSums = std::vector<double>;

void add_key(WeightedSums& sums, double weight, double value_factor, std::span<const double> value) {
  for (std::size_t c = 0; c < value.size(); ++c) sums[c] += weight * value_factor * value[c];
  sums.back() += weight;
}

struct PageSwap {
  double misfit = infinity;
  Index entry = 0;
  Index page = 0;
};

/// Tries each of `pages` in each entry of the row's table. A page's sums serve all entries that treat their slots
/// alike.
PageSwap best_swap(const Problem& problem, const WeighedRow& row, const std::vector<Index>& pages) {
  const RowCall& call = row.call;
  const Index size = problem.stored().k.size(1);
  const Index dim = std::ssize(call.got);
  const Prediction right(call);
  WeightedSums all = right.out;
  all.push_back(1);
  std::vector rests(ceil_div(call.used_keys, size), all);
  std::vector slots(rests.size(), std::vector<std::pair<double, double>>(size, {-infinity, 0}));
  std::vector<double> terms(call.key_count());
  call.add_terms(terms);
  for (Index j = 0; j < call.used_keys; ++j) {
    if (call.visible[j] == 0) continue;
    add_key(rests[j / size], -right.weights[j], call.value_factor(j), call.value(j));
    slots[j / size][j % size] = {terms[j] - right.lse, call.value_factor(j)};
  }
  PageSwap best;
  std::vector<double> key(call.query.size());
  std::vector values(size, std::vector<double>(dim));
  std::vector<double> scores(size);
  WeightedSums sums;
  const Index head = problem.shape().kv_head(call.at.h);
  double work = 0;  // 2^28 multiplications bound the time, and admit no guess.
  for (auto page = pages.begin(); page != pages.end() && work < 0x1p28; ++page) {
    throw_if_interrupted();
    for (Index slot = 0; slot < size; ++slot) {
      problem.stored().k.read({*page, slot, head}, key);
      problem.stored().v.read({*page, slot, head}, values[slot]);
      scores[slot] = call.scale * call.descales[1] * dot(key, call.query);
    }
    call.apply_cap(scores);
    for (Index i = 0; i < std::ssize(rests); ++i, work += static_cast<double>(dim)) {
      if (i == 0 || slots[i] != slots[i - 1]) {
        sums.assign(dim + 1, 0);
        work += static_cast<double>(size * dim);
        for (Index slot = 0; slot < size; ++slot) {
          const auto [added, factor] = slots[i][slot];
          if (added > -infinity) add_key(sums, std::exp(scores[slot] + added), factor * call.descales[2], values[slot]);
        }
      }
      const double reciprocal = 1 / (rests[i][dim] + sums[dim]);
      double misfit = 0;
      for (Index c = 0; c < dim && misfit < best.misfit; ++c)
        misfit += std::pow((call.got[c] - (rests[i][c] + sums[c]) * reciprocal) * row.precision[c], 2);
      if (misfit < best.misfit) best = {misfit, i, *page};
    }
  }
  return best;
}

/// One wrong entry in each of up to 8 sequences, the worst first.
void offer_swapped_pages(Search& search) {
  const Resolved& call = search.problem.resolved();
  std::vector<const WeighedRow*> rows;
  for (const WeighedRow& row : search.sample()) {
    if (row.wrong && row.call.got_finite()) rows.push_back(&row);
  }
  std::ranges::stable_sort(rows, std::greater{}, &WeighedRow::baseline);
  const std::vector<Index> pages = live_pages(call);
  std::map<Index, PageSwap> swaps;
  for (const WeighedRow* row : rows) {
    if (swaps.contains(row->call.at.b)) continue;
    const PageSwap swap = best_swap(search.problem, *row, pages);
    if (!(swap.misfit < row->baseline / 4) || swaps.size() == 8) break;
    swaps[row->call.at.b] = swap;
  }
  if (swaps.empty()) return;
  const Tensor table = call.operands.storage.block_table->clone();
  std::vector<std::string> parts;
  for (const auto& [b, swap] : swaps) {
    parts.push_back(fmt::format("page {} for block_table[{}, {}], which is {}", swap.page, b, swap.entry,
                                pages_of(call, b)[swap.entry]));
    table.set({b, swap.entry}, static_cast<double>(swap.page));
  }
  offer_pages(
      search, fmt::format("Another page is read: {}.", fmt::join(parts, "; ")),
      [=](Index b, Index i) { return static_cast<Index>(table.at({b, i})); }, Proof::fitted);
}

}  // namespace

void propose_wrong_page(Search& search) {
  // Any dead slot gives the same NaN.
  if (!search.problem.stored().storage.block_table || search.sample_is_only_spoilt()) return;
  offer_narrow_offsets(search);
  offer_misread_tables(search);
  offer_misfitted_tiles(search);
  offer_swapped_pages(search);
}

}  // namespace attnparity::inline explain
