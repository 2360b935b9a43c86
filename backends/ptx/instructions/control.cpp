#include <fmt/format.h>

#include <algorithm>

#include "backends/ptx/instructions/accesses.hpp"
#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/table.hpp"
#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {
namespace {

void run_trap(const Instruction& instruction, Warp& warp) {
  warp.block->fault(Finding::trap, {warp, instruction, warp.first_active()}, "the kernel traps");
}

/// Its inputs are the address of the message.
void run_failed_assertion(const Instruction& instruction, Warp& warp) {
  constexpr std::size_t longest = 200;
  const int lane = warp.first_active();
  Access access = access_of(instruction, warp);
  access.lanes = 1U << lane;
  std::string message;
  for (LaneData data; message.size() < longest; ++access.address[lane]) {
    load(Space::generic, access, data);
    if (*data.of(lane) == std::byte{0}) break;
    message += std::to_integer<char>(*data.of(lane));
  }
  warp.block->fault(Finding::trap, access.by(lane), fmt::format("an assertion fails: {:?}", message));
}

void branch(Form& form) {
  form.take("uni");
  form.builder.branch(form.meaning_of<JumpTarget>(form.operand(0)).target);
}

void branch_by_index(Form& form) {
  form.need("idx");
  form.take("uni");
  const Builder::Target past = form.builder.new_target();
  form.skip_unless_guarded(past);
  u32 index = 0;
  for (const Operand& target : form.meaning_of<JumpTarget>(form.operand(1)).label->targets) {
    const Value is_chosen =
        form.compute(lanewise<[](u32 a, u32 b) { return a == b; }>, {form.read(0, b32), form.constant(index++)});
    form.builder.branch_if(is_chosen, true, form.meaning_of<JumpTarget>(target).target);
  }
  form.builder.emit({.run = run_trap});
  form.builder.reach(past);
}

void call(Form& form) {
  form.take("uni");
  std::size_t next = 0;
  const auto take_list = [&] {
    std::vector<Symbol> symbols;
    if (next >= form.operand_count() || form.operand(next).kind != Operand::Kind::list) return symbols;
    for (const Operand* part : form.parts(next++)) {
      Form::only_if(form.symbol(*part).has_value());
      symbols.push_back(*form.symbol(*part));
    }
    return symbols;
  };
  const std::vector<Symbol> results = take_list();
  const std::string_view callee = form.operand(next++).name;
  const std::vector<Symbol> arguments = take_list();
  const Builder::Target past = form.builder.new_target();
  form.skip_unless_guarded(past);
  if (callee == "__assertfail" && !arguments.empty()) {
    const std::vector<Value> text = load_words(form.builder, {arguments[0].space, arguments[0].address, 0}, 8);
    form.builder.emit(accessing(run_failed_assertion, {Space::generic, {text[0].low, text[1].low}, 0}, 1));
  } else if (callee != "vprintf") {  // It changes no result, and prints nothing here.
    form.enclosing.call(callee, results, arguments);
  }
  form.builder.reach(past);
}

/// Its inputs are the barrier, the count of threads and the votes. Its constant is 1 if the warp waits.
void run_arrival(const Instruction& instruction, Warp& warp) {
  const int lane = warp.first_active();
  const auto votes = static_cast<u32>(std::popcount(lanes_where(warp.input(instruction, 2)) & warp.active));
  warp.block->arrive(
      warp, instruction,
      {warp.input(instruction, 0).lane[lane], warp.input(instruction, 1).lane[lane], instruction.constant == 1, votes});
}

void run_votes(const Instruction& instruction, Warp& warp) {
  std::ranges::fill(warp.output(instruction, 0).lane, warp.barrier_votes);
}

void barrier(Form& form) {
  Builder& builder = form.builder;
  if (form.take("warp")) {
    form.need("sync");
    return builder.emit({.inputs = {form.read(0, b32).low}, .flow = Flow::warp_barrier});
  }
  form.take("cta");
  const bool is_aligned = form.take("aligned") || form.name() == "bar";
  const std::string_view mode = form.need_one_of({"sync", "arrive", "red"});
  const std::string_view reduction = mode == "red" ? form.need_one_of({"popc", "and", "or"}) : "";
  const std::size_t first = reduction.empty() ? 0 : 1;
  const bool has_count = form.operand_count() > 2 * first + 1;
  const Value threads = has_count ? form.read(first + 1, b32) : form.constant(0);
  Value vote = reduction.empty() ? form.constant(0) : form.read(has_count ? 3 : 2, pred);
  if (reduction == "and") vote = opposite(builder, vote);

  builder.emit({.inputs = {form.constant(all_lanes).low}, .flow = is_aligned ? Flow::aligned : Flow::collective});
  builder.emit({.run = run_arrival,
                .inputs = {form.read(first, b32).low, threads.low, vote.low},
                .constant = mode == "arrive" ? 0 : 1,
                .flow = Flow::block_barrier});
  if (reduction.empty()) return;
  form.need(reduction == "popc" ? "u32" : "pred");
  const Value votes = builder.temporary();
  builder.emit({.run = run_votes, .outputs = {votes.low}});
  if (reduction == "popc") return form.write(votes);
  form.write(form.compute(
      reduction == "or" ? lanewise<[](u32 n) { return n != 0; }> : lanewise<[](u32 n) { return n == 0; }>, {votes}));
}

}  // namespace

Family control_instructions() {
  return {{"bra", branch},
          {"brx", branch_by_index},
          {"call", call},
          {"ret",
           [](Form& form) {
             form.take("uni");
             form.enclosing.leave_function();
           }},
          {"exit", [](Form& form) { form.builder.emit({.flow = Flow::exit}); }},
          {"trap", [](Form& form) { form.builder.emit({.run = run_trap}); }},
          {"nanosleep", [](Form& form) { form.read(0, form.take_type()); }},
          {"bar", barrier},
          {"barrier", barrier}};
}

}  // namespace attnparity::ptx
