#include "backends/ptx/instructions/special_registers.hpp"

#include <algorithm>
#include <map>

#include "backends/ptx/decode/names.hpp"
#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {
namespace {

/// What a special register is computed from.
struct Thread {
  const Warp& warp;
  const Grid& grid;
  int lane;
  std::int64_t axis;

  std::int64_t along(const simt::Extent& extent) const { return std::array{extent.x, extent.y, extent.z}[axis]; }
};

template <auto Function>
void fill(const Instruction& instruction, Warp& warp) {
  for (int lane = 0; lane < warp_size; ++lane) {
    warp.output(instruction, 0).lane[lane] =
        static_cast<std::uint32_t>(Function(Thread{warp, warp.block->grid(), lane, instruction.constant}));
  }
}

const std::map<std::string_view, Handler> with_axes{
    {"%tid", fill<[](Thread t) { return coordinates(t.warp.thread(t.lane), t.grid.config.threads)[t.axis]; }>},
    {"%ntid", fill<[](Thread t) { return t.along(t.grid.config.threads); }>},
    {"%ctaid", fill<[](Thread t) { return coordinates(t.warp.block->index(), t.grid.config.blocks)[t.axis]; }>},
    {"%nctaid", fill<[](Thread t) { return t.along(t.grid.config.blocks); }>}};

const std::map<std::string_view, Handler> without_axes{
    {"WARP_SZ", fill<[](Thread) { return warp_size; }>},
    {"%laneid", fill<[](Thread t) { return t.lane; }>},
    {"%warpid", fill<[](Thread t) { return t.warp.index; }>},
    {"%nwarpid", fill<[](Thread) { return a100::multiprocessor_threads / warp_size; }>},
    {"%smid", fill<[](Thread t) { return t.warp.block->index() % a100::multiprocessors; }>},
    {"%nsmid", fill<[](Thread) { return a100::multiprocessors; }>},
    {"%lanemask_eq", fill<[](Thread t) { return 1U << t.lane; }>},
    {"%lanemask_lt", fill<[](Thread t) { return ~(all_lanes << t.lane); }>},
    {"%lanemask_le", fill<[](Thread t) { return ~(all_lanes << t.lane << 1); }>},
    {"%lanemask_gt", fill<[](Thread t) { return all_lanes << t.lane << 1; }>},
    {"%lanemask_ge", fill<[](Thread t) { return all_lanes << t.lane; }>},
    // A cycle, and a nanosecond, is an instruction of the warp, so that runs repeat.
    {"%clock", fill<[](Thread t) { return t.warp.executed; }>},
    {"%reserved_smem_offset_1", fill<[](Thread) { return reserved_shared_offset; }>},
    {"%dynamic_smem_size", fill<[](Thread t) { return t.grid.config.shared_bytes; }>}};

constexpr std::array lacking{"%clock", "%globaltimer", "%gridid", "%envreg", "%pm", "%total_smem", "%reserved_smem"};

}  // namespace

std::optional<Value> read_special_register(std::string_view name, Builder& builder) {
  if (name == "%clock64" || name == "%globaltimer")
    return widened(builder, *read_special_register("%clock", builder), false);
  const bool has_axis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  const auto& handlers = has_axis ? with_axes : without_axes;
  const auto found = handlers.find(has_axis ? name.substr(0, name.size() - 2) : name);
  if (found == handlers.end()) {
    if (std::ranges::any_of(lacking, [&](const char* start) { return name.starts_with(start); }))
      throw Lacking{std::string(name)};
    return std::nullopt;
  }
  const Value value = builder.temporary();
  builder.emit({.run = found->second, .outputs = {value.low}, .constant = has_axis ? name.back() - 'x' : 0});
  return value;
}

}  // namespace attnparity::ptx
