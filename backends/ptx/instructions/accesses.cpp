#include "backends/ptx/instructions/accesses.hpp"

#include <atomic>

#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/table.hpp"

namespace attnparity::ptx {
namespace {

void run_load(const Instruction& instruction, Warp& warp) {
  LaneData data{};
  load(AccessKind::of(instruction).space, access_of(instruction, warp), data);
  to_outputs(data, instruction, warp);
}

void run_store(const Instruction& instruction, Warp& warp) {
  LaneData data;
  from_inputs(instruction, warp, 2, data);
  store(AccessKind::of(instruction).space, access_of(instruction, warp), data);
}

/// What ld and st have in common.
struct Transfer {
  Transfer(Form& form, std::size_t address, std::size_t values)
      : is_strong(take_ordering(form)), type(form.take_type()) {
    const std::string_view vector = form.take_one_of({"v2", "v4"});
    const int count = vector.empty() ? 1 : vector[1] - '0';
    size_bytes = count * type.bits / 8;
    Form::only_if(type != pred && size_bytes <= 16);
    if (take_cache_hints(form)) form.read(2, b64);
    reference = form.reference(address, form.take_space());
    elements = form.parts(values, count);
  }

  int per_word() const { return std::max(1, 32 / type.bits); }

  bool is_strong;
  Type type;
  int size_bytes;
  Reference reference{};
  std::vector<const Operand*> elements;
};

void decode_load(Form& form) {
  const Transfer load(form, 1, 0);
  const std::vector<Value> words = load_words(form.builder, load.reference, load.size_bytes, load.is_strong);
  for (int i = 0; i < std::ssize(load.elements); ++i) {
    const Value value = load.type.bits == 64
                            ? Value{words[2 * i].low, words[2 * i + 1].low}
                            : extracted(form.builder, words[i / load.per_word()], load.type, i % load.per_word());
    form.write(*load.elements[i], value, load.type);
  }
}

void decode_store(Form& form) {
  const Transfer store(form, 0, 1);
  std::vector<Value> words;
  std::vector<Value> parts;
  for (const Operand* element : store.elements) {
    const Value value = form.read(*element, store.type);
    parts.push_back(value);
    if (std::ssize(parts) < store.per_word() && element != store.elements.back()) continue;
    words.push_back(packed(form.builder, parts, store.type.bits));
    if (value.is_wide()) words.push_back({value.high});
    parts.clear();
  }
  store_words(form.builder, store.reference, store.size_bytes, words, store.is_strong);
}

void fence(Form& form) {
  form.take_one_of({"sc", "acq_rel", "acquire", "release"});
  form.need_one_of({"cta", "gl", "gpu", "sys"});
  form.builder.emit({.run = [](const Instruction&, Warp&) { std::atomic_thread_fence(std::memory_order_seq_cst); }});
}

/// A GPU ignores a bad address here.
void prefetch(Form& form) {
  take_cache_hints(form);
  form.take_one_of({"L1", "L2"});
  form.reference(0, form.take_space());
}

/// A cache policy changes no result.
void create_policy(Form& form) {
  form.need("b64");
  form.need("fractional");
  take_cache_hints(form);
  take_cache_hints(form);
  if (form.operand_count() > 1) form.operand(1);
  form.write(form.constant(0));
}

}  // namespace

Emission accessing(Handler run, const Reference& reference, int size_bytes, Sharing sharing) {
  return {.run = run,
          .inputs = {reference.base.low, reference.base.high},
          .constant = reference.offset,
          .variant = AccessKind{reference.space, size_bytes}.encoded(),
          .sharing = sharing};
}

ATTNPARITY_VECTORISED void add_addresses(const Row& low, const Row& high, std::int64_t offset, Access& access) {
#pragma omp simd
  for (int lane = 0; lane < warp_size; ++lane)
    access.address[lane] = (low.lane[lane] | u64{high.lane[lane]} << 32) + offset;
}

Access access_of(const Instruction& instruction, Warp& warp) {
  const AccessKind kind = AccessKind::of(instruction);
  Access access{warp, instruction, warp.active, kind.size_bytes, instruction.sharing >= Sharing::atomic, {}};
  add_addresses(warp.input(instruction, 0), warp.input(instruction, 1), instruction.constant, access);
  return access;
}

void to_outputs(const LaneData& data, const Instruction& instruction, Warp& warp) {
  for (int i = 0; i < instruction.outputs; ++i) {
    Row& row = warp.output(instruction, i);
    for (int lane = 0; lane < warp_size; ++lane) row.lane[lane] = data.word[lane][i];
  }
}

void from_inputs(const Instruction& instruction, const Warp& warp, int first, LaneData& data) {
  for (int i = first; i < instruction.inputs; ++i) {
    const Row& row = warp.input(instruction, i);
    for (int lane = 0; lane < warp_size; ++lane) data.word[lane][i - first] = row.lane[lane];
  }
}

std::vector<Value> load_words(Builder& builder, const Reference& reference, int size_bytes, bool is_strong) {
  Emission emission = accessing(run_load, reference, size_bytes, is_strong ? Sharing::signal : Sharing::plain_read);
  std::vector<Value> words((size_bytes + 3) / 4);
  for (Value& word : words) emission.outputs.push_back((word = builder.temporary()).low);
  builder.emit(emission);
  return words;
}

void store_words(Builder& builder, const Reference& reference, int size_bytes, std::span<const Value> words,
                 bool is_strong) {
  Emission emission = accessing(run_store, reference, size_bytes, is_strong ? Sharing::atomic : Sharing::none);
  for (const Value& word : words) emission.inputs.push_back(word.low);
  builder.emit(emission);
}

bool take_cache_hints(Form& form) {
  form.take("nc");
  form.take_one_of({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  form.take_one_of({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  form.take_one_of({"L2::evict_normal", "L2::evict_unchanged", "L2::evict_first", "L2::evict_last"});
  form.take_one_of({"L2::64B", "L2::128B", "L2::256B"});
  return form.take("L2::cache_hint");
}

bool take_ordering(Form& form) {
  form.take("weak");
  form.take_one_of({"cta", "gpu", "sys"});
  return !form.take_one_of({"volatile", "relaxed", "acquire", "release", "acq_rel"}).empty();
}

Family memory_instructions() {
  return {{"ld", decode_load}, {"ldu", decode_load},   {"st", decode_store},           {"fence", fence},
          {"membar", fence},   {"prefetch", prefetch}, {"createpolicy", create_policy}};
}

}  // namespace attnparity::ptx
