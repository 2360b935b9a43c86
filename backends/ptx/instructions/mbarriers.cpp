// mbarrier, which cuda::barrier and cuda::pipeline are made of. It is a word that changes by atomics, so the check for
// races orders a waiter after those who arrived as it does for any atomic.

#include "backends/ptx/instructions/mbarriers.hpp"

#include "backends/ptx/instructions/accesses.hpp"
#include "backends/ptx/instructions/atomics.hpp"
#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

/// PTX keeps the layout opaque.
struct Mbarrier {
  u32 pending;
  u32 expected : 31;
  u32 parity : 1;
};

u64 after_arrivals(u64 old, u64 count, u64 dropped) {
  auto barrier = std::bit_cast<Mbarrier>(old);
  barrier.expected -= dropped;
  barrier.pending -= count;
  if (count != 0 && barrier.pending == 0) {
    barrier.pending = barrier.expected;
    barrier.parity ^= 1;
  }
  return std::bit_cast<u64>(barrier);
}

Reference take_mbarrier(Form& form, std::size_t address) {
  form.need("b64");
  const Reference place = form.reference(address, form.take_space());
  Form::only_if(place.space == Space::shared || place.space == Space::generic);
  return place;
}

void test_wait(Form& form) {
  form.take("acquire");
  constexpr auto parity_of = [](u64 state) -> u32 { return std::bit_cast<Mbarrier>(state).parity; };
  const Value awaited =
      form.take("parity") ? form.read(2, b32) : form.compute(lanewise<parity_of>, {form.read(2, b64)});
  const Reference place = take_mbarrier(form, 1);
  const std::vector<Value> words = load_words(form.builder, place, 8, true);
  const Value parity = form.compute(lanewise<parity_of>, {{words[0].low, words[1].low}});
  const Value is_over = form.compute(lanewise<[](u32 a, u32 b) { return a != (b & 1); }>, {parity, awaited});
  Emission finishing = accessing(finish_tracked_copies, place, 8);
  finishing.inputs.push_back(is_over.low);
  form.builder.emit(finishing);
  form.write(is_over);
}

void memory_barrier(Form& form) {
  const std::string_view step =
      form.need_one_of({"init", "inval", "arrive", "arrive_drop", "test_wait", "pending_count"});
  form.take("cta");
  if (step == "test_wait") return test_wait(form);
  if (step == "init") {
    const Value count = form.read(1, b32);
    store_words(form.builder, take_mbarrier(form, 0), 8, std::array{count, count}, true);
  } else if (step == "inval") {
    take_mbarrier(form, 0);
  } else if (step == "pending_count") {
    form.need("b64");
    form.write({form.read(1, b64).low});
  } else {
    form.take("release");
    const Value count = form.take("noComplete") ? form.read(2, b32) : form.constant(1);
    form.write(arrive_at_mbarrier(form, 1, count, step == "arrive_drop"));
  }
}

}  // namespace

Value arrive_at_mbarrier(Form& form, std::size_t address, Value count, bool drops) {
  return emit_update(form.builder, take_mbarrier(form, address), 8, after_arrivals,
                     {count, drops ? count : form.constant(0)});
}

Family mbarrier_instructions() { return {{"mbarrier", memory_barrier}}; }

}  // namespace attnparity::ptx
