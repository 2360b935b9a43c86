// Instructions by which the lanes of a warp see each other's values.

#include <algorithm>
#include <functional>

#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/special_registers.hpp"
#include "backends/ptx/instructions/table.hpp"
#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {
namespace {

/// The lanes that take part with `lane`.
LaneMask members(const Instruction& instruction, const Warp& warp, int lane) {
  return warp.input(instruction, instruction.inputs - 1).lane[lane] & warp.active;
}

Value emit_collective(Form& form, Handler run, std::vector<RowIndex> inputs, std::size_t mask_operand,
                      std::int64_t constant = 0) {
  form.need("sync");
  inputs.push_back(form.read(mask_operand, b32).low);
  const Value result = form.builder.temporary();
  form.builder.emit({.run = run,
                     .outputs = {result.low},
                     .inputs = std::move(inputs),
                     .constant = constant,
                     .flow = Flow::collective});
  return result;
}

enum class Shuffle : std::uint8_t { up, down, butterfly, index };

/// The lane to read, or the lane's own with its top bit set if that is out of range. `limits` holds the last lane of a
/// segment, and above that a mask of the bits that number the segments.
template <Shuffle Mode>
constexpr auto source_lane = [](s32 lane, s32 operand, s32 limits) {
  const s32 b = operand & 31;
  const s32 segment_bits = limits >> 8 & 31;
  const s32 first = lane & segment_bits;
  const s32 bound = first | (limits & 31 & ~segment_bits);
  const s32 own = lane & 31;
  const s32 other = Mode == Shuffle::up          ? own - b
                    : Mode == Shuffle::down      ? own + b
                    : Mode == Shuffle::butterfly ? own ^ b
                                                 : first | (b & ~segment_bits);
  return (Mode == Shuffle::up ? other >= bound : other <= bound) ? other : own | INT32_MIN;
};

void run_shuffle(const Instruction& instruction, Warp& warp) {
  const Row values = warp.input(instruction, 0);
  const Row sources = warp.input(instruction, 1);
  const Row masks = warp.input(instruction, 2);
  Row& result = warp.output(instruction, 0);
  for (int lane = 0; lane < warp_size; ++lane) result.lane[lane] = values.lane[sources.lane[lane] % warp_size];
  LaneMask named_by_all = warp.active;
  for (const LaneMask mask : masks.lane) named_by_all &= mask;
  if (named_by_all == all_lanes) return;
  for_each_lane(warp.active, [&](int lane) {
    if (has_lane(warp.active & masks.lane[lane], static_cast<int>(sources.lane[lane] % warp_size))) return;
    const std::byte garbage =
        warp.block->undefined({warp, instruction, lane}, "a shuffle from a lane that takes no part");
    result.lane[lane] = std::to_integer<u32>(garbage) * 0x01010101;
  });
}

void shuffle(Form& form) {
  form.need("b32");
  const std::string_view mode = form.need_one_of({"up", "down", "bfly", "idx"});
  const Lanewise choose = mode == "up"     ? lanewise<source_lane<Shuffle::up>>
                          : mode == "down" ? lanewise<source_lane<Shuffle::down>>
                          : mode == "bfly" ? lanewise<source_lane<Shuffle::butterfly>>
                                           : lanewise<source_lane<Shuffle::index>>;
  const Value source =
      form.compute(choose, {*read_special_register("%laneid", form.builder), form.read(2, b32), form.read(3, b32)});
  const std::vector<const Operand*> targets = form.parts(0);
  Form::only_if(targets.size() == 1 || targets.size() == 2);
  form.write(*targets[0], emit_collective(form, run_shuffle, {form.read(1, b32).low, source.low}, 4));
  if (targets.size() == 2)
    form.write(*targets[1], form.compute(lanewise<[](s32 lane) { return lane >= 0; }>, {source}));
}

/// Function(lanes that hold, lanes that take part).
template <auto Function>
void run_vote(const Instruction& instruction, Warp& warp) {
  const LaneMask holds = lanes_where(warp.input(instruction, 0));
  for (int lane = 0; lane < warp_size; ++lane) {
    const LaneMask voters = members(instruction, warp, lane);
    warp.output(instruction, 0).lane[lane] = detail::lane_bits<Subnormals::kept>(Function(holds & voters, voters));
  }
}

void vote(Form& form) {
  const std::string_view mode = form.need_one_of({"all", "any", "uni", "ballot"});
  form.need(mode == "ballot" ? "b32" : "pred");
  const Handler run = mode == "all"   ? run_vote<[](LaneMask yes, LaneMask all) { return yes == all; }>
                      : mode == "any" ? run_vote<[](LaneMask yes, LaneMask) { return yes != 0; }>
                      : mode == "uni" ? run_vote<[](LaneMask yes, LaneMask all) { return yes == 0 || yes == all; }>
                                      : run_vote<[](LaneMask yes, LaneMask) { return yes; }>;
  form.write(emit_collective(form, run, {form.read(1, pred).low}, 2));
}

/// Its constant is 1 for match.all.
void run_match(const Instruction& instruction, Warp& warp) {
  const Row low = warp.input(instruction, 0);
  const Row high = warp.input(instruction, 1);
  for (int lane = 0; lane < warp_size; ++lane) {
    const LaneMask all = members(instruction, warp, lane);
    LaneMask same = 0;
    for_each_lane(all, [&](int other) {
      same |= low.lane[other] == low.lane[lane] && high.lane[other] == high.lane[lane] ? 1U << other : 0;
    });
    warp.output(instruction, 0).lane[lane] = instruction.constant == 1 && same != all ? 0 : same;
  }
}

void match(Form& form) {
  const bool of_all = form.need_one_of({"any", "all"}) == "all";
  const Value value = form.read(1, form.need_one_of({"b32", "b64"}) == "b64" ? b64 : b32);
  const std::vector<const Operand*> targets = form.parts(0);
  Form::only_if(targets.size() == 1 || (of_all && targets.size() == 2));
  const Value same =
      emit_collective(form, run_match, {value.low, value.is_wide() ? value.high : value.low}, 2, of_all ? 1 : 0);
  if (targets.size() == 2)
    form.write(*targets[1], form.compute(lanewise<[](u32 lanes) { return lanes != 0; }>, {same}));
  form.write(*targets[0], same);
}

template <class T, auto Function>
void run_reduction(const Instruction& instruction, Warp& warp) {
  const Row values = warp.input(instruction, 0);
  for (int lane = 0; lane < warp_size; ++lane) {
    auto total = static_cast<T>(values.lane[lane]);
    for_each_lane(members(instruction, warp, lane) & ~(1U << lane),
                  [&](int other) { total = Function(total, static_cast<T>(values.lane[other])); });
    warp.output(instruction, 0).lane[lane] = static_cast<u32>(total);
  }
}

template <class T>
Handler extreme_of_lanes(bool is_max) {
  return is_max ? run_reduction<T, [](T a, T b) { return std::max(a, b); }>
                : run_reduction<T, [](T a, T b) { return std::min(a, b); }>;
}

void reduce(Form& form) {
  const std::string_view name = form.need_one_of({"add", "min", "max", "and", "or", "xor"});
  const bool is_signed = form.need_one_of({"s32", "u32", "b32"}) == "s32";
  Handler run = is_signed ? extreme_of_lanes<s32>(name == "max") : extreme_of_lanes<u32>(name == "max");
  if (name == "add") run = run_reduction<u32, std::plus<>{}>;
  if (name == "and") run = run_reduction<u32, std::bit_and<>{}>;
  if (name == "or") run = run_reduction<u32, std::bit_or<>{}>;
  if (name == "xor") run = run_reduction<u32, std::bit_xor<>{}>;
  form.write(emit_collective(form, run, {form.read(1, b32).low}, 2));
}

void active_mask(Form& form) {
  form.need("b32");
  constexpr Handler run = [](const Instruction& instruction, Warp& warp) {
    std::ranges::fill(warp.output(instruction, 0).lane, warp.active);
  };
  form.builder.emit({.run = run, .outputs = {form.row_to_write(form.operand(0))}});
}

}  // namespace

Family warp_instructions() {
  return {{"shfl", shuffle}, {"vote", vote}, {"match", match}, {"redux", reduce}, {"activemask", active_mask}};
}

}  // namespace attnparity::ptx
