// Barriers, warp instructions and cp.async, as the PTX manual defines them.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "attnparity/simt/executor.hpp"
#include "backends/simt/block.hpp"
#include "backends/simt/tensor_core.hpp"
#include "backends/unwritten_fill.hpp"

namespace attnparity::simt::executor {
namespace {

/// What cp.async copies, and one row of an 8 x 8 matrix for ldmatrix.
constexpr std::size_t chunk_bytes = 16;

template <class Operands>
const Operands& operands_of(const LaneOperands& lanes, int lane) {
  return *static_cast<const Operands*>(lanes[lane]);
}

void require_aligned(const void* chunk, std::string_view instruction, const Where& where) {
  if (reinterpret_cast<std::uintptr_t>(chunk) % chunk_bytes == 0) return;
  BlockRunner::fail(
      fmt::format("{} ({}) has an address that is not aligned to 16 bytes", instruction, describe(where)));
}

void require_shared(const void* chunk, std::string_view instruction, const Where& where) {
  require_aligned(chunk, instruction, where);
  const std::span<std::byte> shared = BlockRunner::current().shared_memory();
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(chunk) - reinterpret_cast<std::uintptr_t>(shared.data());
  if (offset < shared.size() && shared.size() - offset >= chunk_bytes) return;
  BlockRunner::fail(fmt::format("{} ({}) has an address outside shared memory", instruction, describe(where)));
}

struct Shuffle {
  float sent;
  int lane_mask;
  float* received;
};

void perform_shuffle(const LaneOperands& lanes) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& own = operands_of<Shuffle>(lanes, lane);
    *own.received = operands_of<Shuffle>(lanes, (lane ^ own.lane_mask) & (warp_size - 1)).sent;
  }
}

struct Vote {
  bool* predicate;
};

void perform_vote(const LaneOperands& lanes) {
  bool any = false;
  for (int lane = 0; lane < warp_size; ++lane) any |= *operands_of<Vote>(lanes, lane).predicate;
  for (int lane = 0; lane < warp_size; ++lane) *operands_of<Vote>(lanes, lane).predicate = any;
}

/// Lanes 8m to 8m + 7 give the rows of matrix m. Register m of lane 4g + t receives columns 2t and 2t + 1 of its row g.
template <bool Transposed>
void perform_ldmatrix(const LaneOperands& lanes) {
  std::uint32_t* registers[warp_size];
  for (int lane = 0; lane < warp_size; ++lane) registers[lane] = operands_of<MatrixLoad>(lanes, lane).registers.data();
  const auto count = static_cast<int>(operands_of<MatrixLoad>(lanes, 0).registers.size());
  for (int m = 0; m < count; ++m) {
    std::uint16_t matrix[8][8];
    for (int row = 0; row < 8; ++row) {
      const auto& giver = operands_of<MatrixLoad>(lanes, m % 4 * 8 + row);
      std::memcpy(matrix[row], static_cast<const std::byte*>(giver.row) + m / 4 * giver.step_bytes, chunk_bytes);
    }
#pragma GCC unroll 32
    for (int lane = 0; lane < warp_size; ++lane) {
      const int g = lane / 4;
      const int pair = lane % 4 * 2;
      registers[lane][m] = Transposed ? matrix[pair][g] | std::uint32_t{matrix[pair + 1][g]} << 16
                                      : matrix[g][pair] | std::uint32_t{matrix[g][pair + 1]} << 16;
    }
  }
}

// In the fragments of m16n8k16, with p = 2t, lane 4g + t holds
//   of A: rows g, g + 8, g, g + 8 of columns p, p, p + 8, p + 8, a register each, whose high half is the next column;
//   of B: rows p and p + 8 of column g, a register each, whose high half is the next row;
//   of C: (g, p), (g, p + 1), (g + 8, p) and (g + 8, p + 1).

void gather_a(const LaneOperands& lanes, TileProduct& tile) {
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t pair = operands_of<MatrixProduct>(lanes, lane).a[i];
      const int row = lane / 4 + i % 2 * 8;
      const int column = lane % 4 * 2 + i / 2 * 8;
      tile.a[column][row] = static_cast<std::uint16_t>(pair);
      tile.a[column + 1][row] = static_cast<std::uint16_t>(pair >> 16);
    }
  }
}

void gather_b(const LaneOperands& lanes, int first_column, TileProduct& tile) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const std::uint32_t* pairs = operands_of<MatrixProduct>(lanes, lane).b + first_column / 4;
    for (int column = lane / 4; column < tile.columns; column += 8, pairs += 2) {
      std::memcpy(&tile.b[column][lane % 4 * 2], &pairs[0], sizeof *pairs);
      std::memcpy(&tile.b[column][lane % 4 * 2 + 8], &pairs[1], sizeof *pairs);
    }
  }
}

/// Calls visit(value in its lane, value in the tile) for all of C.
template <class Visitor>
void for_each_accumulator(const LaneOperands& lanes, int first_column, TileProduct& tile, Visitor visit) {
  for (int lane = 0; lane < warp_size; ++lane) {
    float* values = operands_of<MatrixProduct>(lanes, lane).c.data() + first_column / 2;
    for (int column = lane % 4 * 2; column < tile.columns; column += 8, values += 4) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) visit(values[i], tile.c[column + i % 2][lane / 4 + i / 2 * 8]);
    }
  }
}

void perform_mma(const LaneOperands& lanes) {
  const auto& first = operands_of<MatrixProduct>(lanes, 0);
  const TensorCoreModel model = model_of(BlockRunner::current().options().tensor_core, first.type);
  const int columns = 2 * static_cast<int>(first.c.size());
  TileProduct tile;
  tile.type = first.type;
  gather_a(lanes, tile);
  for (int column = 0; column < columns; column += TileProduct::most_columns) {
    tile.columns = std::min(columns - column, TileProduct::most_columns);
    gather_b(lanes, column, tile);
    for_each_accumulator(lanes, column, tile, [](float in_lane, float& in_tile) { in_tile = in_lane; });
    multiply_accumulate(model, tile);
    for_each_accumulator(lanes, column, tile, [](float& in_lane, float in_tile) { in_lane = in_tile; });
  }
}

}  // namespace

std::byte* shared_memory() { return BlockRunner::current().shared_memory().data(); }

void sync_block(Where where) { BlockRunner::current().meet({"__syncthreads", nullptr, where}); }

void sync_warp(Where where) {
  BlockRunner::current().meet({"__syncwarp", [](const LaneOperands& /*lanes*/) {}, where});
}

float shuffle_xor(float x, int lane_mask, Where where) {
  const Shuffle shuffle{x, lane_mask, &x};
  BlockRunner::current().meet({"shuffle_xor", perform_shuffle, where}, &shuffle);
  return x;
}

bool any_lane(bool predicate, Where where) {
  const Vote vote{&predicate};
  BlockRunner::current().meet({"any_lane", perform_vote, where}, &vote);
  return predicate;
}

void ldmatrix(const MatrixLoad& load, Where where) {
  const auto count = static_cast<int>(load.registers.size() / 4);
  for (int i = 0; i < count; ++i) {
    require_shared(static_cast<const std::byte*>(load.row) + i * load.step_bytes, "ldmatrix", where);
  }
  const auto perform = load.transposed ? perform_ldmatrix<true> : perform_ldmatrix<false>;
  BlockRunner::current().meet({"ldmatrix", perform, where, load.registers.size()}, &load);
}

void mma(const MatrixProduct& product, Where where) {
  BlockRunner::current().meet({"mma", perform_mma, where, product.c.size()}, &product);
}

void cp_async(void* shared, const void* global, Where where) {
  require_shared(shared, "cp_async", where);
  require_aligned(global, "cp_async", where);
  // The copy may land at any time until its wait, so neither the old contents nor the new can be relied on.
  std::fill_n(static_cast<std::byte*>(shared), chunk_bytes, unwritten_fill);
  PendingCopies& pending = BlockRunner::current().pending_copies();
  pending.copies.push_back({shared, global, pending.committed_groups});
}

void cp_async_commit() { ++BlockRunner::current().pending_copies().committed_groups; }

void cp_async_wait(int pending_groups) {
  PendingCopies& pending = BlockRunner::current().pending_copies();
  auto copy = pending.copies.begin();
  for (; copy != pending.copies.end() && copy->group < pending.committed_groups - pending_groups; ++copy) {
    std::memcpy(copy->shared, copy->global, chunk_bytes);
  }
  pending.copies.erase(pending.copies.begin(), copy);
}

}  // namespace attnparity::simt::executor
