#include "reference/strip_keys.hpp"

#include <ranges>

#include "framework/base/core/error.hpp"

namespace attnparity {
namespace {

std::uint64_t lowest_bits(Index count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << std::max<Index>(count, 0)) - 1;
}

}  // namespace

void StripKeys::select(const Problem& problem, const RowRange& range, Index first_tile, Index end_tile) {
  range_ = range;
  rows_ = range.rows();
  chunks_.clear();
  visible_.clear();
  dropped_.clear();
  select_chunks(problem.mask(), first_tile, end_tile);
  used_columns_ = 0;
  for (Index row = 0; row < rows_ && !chunks_.empty(); ++row) {
    const Index unseen = std::countl_zero(visible(row, std::ssize(chunks_) - 1));
    used_columns_ = std::max(used_columns_, round_up(columns() - unseen, 16));
  }
  if (problem.dropout()) load_dropout(*problem.dropout());
}

/// Halves the run of tiles until the mask proves it empty or one tile is left, so long hidden runs cost little.
void StripKeys::select_chunks(const Mask& mask, Index first_tile, Index end_tile) {
  if (end_tile - first_tile == 1) return select_in_tile(mask, first_tile);
  const Index q_end = range_.query(range_.count - 1) + 1;
  const Index kv_end = std::min(end_tile * mask_tile, mask.shape().kv_len);
  const auto is_empty = [&](Index h) {
    return mask.rule().bound({range_.b, h, range_.q_begin, q_end, first_tile * mask_tile, kv_end}) == Coverage::empty;
  };
  if (std::ranges::all_of(std::views::iota(range_.h, range_.h + range_.heads), is_empty)) return;
  select_chunks(mask, first_tile, (first_tile + end_tile) / 2);
  select_chunks(mask, (first_tile + end_tile) / 2, end_tile);
}

void StripKeys::select_in_tile(const Mask& mask, Index tile) {
  constexpr Index words = mask_tile / chunk_keys;
  const auto& [b, first_head, q_begin, count, heads, offsets] = range_;
  tile_rows_.assign(rows_, {});
  Coverage coverage = Coverage::empty;
  for (Index h = 0; h < heads; ++h) {
    if (h == 0 || mask.rule().varies_by_head())
      coverage = mask.tile(b, first_head + h, q_begin / mask_tile, tile, tile_bits_);
    for (Index word = 0; word < words && coverage != Coverage::empty; ++word) {
      const std::uint64_t all = lowest_bits(mask.shape().kv_len - (tile * words + word) * chunk_keys);
      for (Index i = 0; i < count; ++i)
        tile_rows_[h * count + i][word] =
            coverage == Coverage::full ? all : tile_bits_.rows[range_.query(i) % mask_tile][word];
    }
  }
  for (Index word = 0; word < words; ++word) {
    if (std::ranges::all_of(tile_rows_, [&](const auto& row) { return row[word] == 0; })) continue;
    chunks_.push_back(tile * words + word);
    for (const auto& row : tile_rows_) visible_.push_back(row[word]);
  }
}

void StripKeys::load_dropout(const Dropout& dropout) {
  const std::optional<Tensor>& kept = dropout.kept;
  if (!kept) throw InputError("a call with dropout needs its mask");
  for (const Index chunk : chunks_) {
    const Index keys = std::min(chunk_keys, kept->size(3) - chunk * chunk_keys);
    for (Index row = 0; row < rows_; ++row) {
      const std::uint8_t* first =
          kept->data<std::uint8_t>() +
          kept->offset_elems({range_.b, range_.head(row), range_.query(row), chunk * chunk_keys});
      std::uint64_t& word = dropped_.emplace_back(0);
      for (Index j = 0; j < keys; ++j) word |= std::uint64_t{first[j * kept->stride(3)] == 0} << j;
    }
  }
}

}  // namespace attnparity
