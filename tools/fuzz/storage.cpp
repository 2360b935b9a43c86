// A libFuzzer target: the bytes choose a small packed, paged or quantised call, mostly valid and sometimes with a bad
// entry. What resolve() accepts is padded, cut and judged, and must not be refused later.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "framework/base/core/error.hpp"
#include "framework/base/numeric/rounding.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/problem/cut.hpp"
#include "framework/call/storage/padding.hpp"
#include "framework/judge/judge.hpp"
#include "reference/reference.hpp"

namespace attnparity {
namespace {

class Drawer {
 public:
  Drawer(const std::uint8_t* data, std::size_t size) : bytes_(data, size) {}

  Index up_to(Index most) { return next_ < bytes_.size() ? bytes_[next_++] % (most + 1) : 0; }
  bool coin() { return up_to(1) == 1; }

  Operands operands() {
    const Index batch = 1 + up_to(2);
    const Index kv_heads = 1 + up_to(1);
    const Index heads = kv_heads * (1 + up_to(1));
    Operands call;
    Dims queries{batch, heads, 1 + up_to(3), dim};
    if (coin()) queries = {offsets(batch, call.storage.cu_seqlens_q), heads, dim};
    const Dims keys = key_tables(batch, kv_heads, call.storage);
    for (const OperandField& field : operand_fields) {
      const DType dtype = one_of({DType::bf16, DType::e4m3, DType::e5m2, DType::i8});
      call.*field.tensor = filled(dtype, field.tokens == Tokens::keys ? keys : queries);
      if (dtype == DType::i8 || coin()) call.storage.*field.descale = descales({coin() ? batch : 1, kv_heads});
    }
    return call;
  }

  Cut cut(const Shape& shape) {
    Cut box = Cut::whole(shape);
    for (Stretch* axis : {&box.batches, &box.rows, &box.keys}) {
      axis->begin = up_to(axis->end - 1);
      axis->end -= up_to(axis->size() - 1);
    }
    if (const Index head = up_to(shape.q_heads); head > 0) box.heads = {head - 1, head};
    return box;
  }

 private:
  static constexpr Index dim = 2;

  template <class Value>
  Value one_of(std::initializer_list<Value> values) {
    return values.begin()[up_to(std::ssize(values) - 1)];
  }

  bool is_spoilt() { return up_to(255) >= 240; }

  Dims key_tables(Index batch, Index heads, Storage& storage) {
    Index room = 1 + up_to(5);
    Dims keys{batch, heads, room, dim};
    const Index form = up_to(3);
    if (form % 2 == 1) keys = {offsets(batch, storage.cu_seqlens_k), heads, dim};
    if (form >= 2) {
      keys = {up_to(5), room, heads, dim};
      const Index columns = up_to(3);
      storage.block_table = table({batch, columns}, [&] { return up_to(std::max<Index>(keys[0] - 1, 0)); });
      room *= columns;
    }
    if (form == 2 || coin()) storage.kv_lengths = table({batch}, [&] { return up_to(room); });
    return keys;
  }

  /// Returns the number of tokens.
  Index offsets(Index batch, std::optional<Tensor>& starts) {
    Index tokens = -1;
    starts = table({batch + 1}, [&] { return tokens += tokens < 0 ? 1 : up_to(4); });
    return std::max<Index>(tokens, 0);
  }

  Dims perhaps_spoilt(Dims shape) {
    if (is_spoilt()) shape[up_to(std::ssize(shape) - 1)] = up_to(4);
    if (is_spoilt()) shape.resize(up_to(5), 1);
    return shape;
  }

  template <class Next>
  Tensor table(const Dims& shape, Next next) {
    const Tensor entries = Tensor::zeros(DType::i64, perhaps_spoilt(shape));
    for (Index& entry : std::span(entries.data<Index>(), entries.numel())) {
      entry = next();
      if (is_spoilt()) entry += one_of<Index>({-1, 1, 7, INT32_MAX, INT32_MIN, Index{1} << 32});
      if (is_spoilt()) entry = one_of<Index>({INT64_MIN, INT64_MAX, INT32_MAX, -1});
    }
    return is_spoilt() ? entries.to(DType::fp32) : entries;
  }

  Tensor descales(const Dims& shape) {
    const Tensor entries = Tensor::zeros(DType::fp64, perhaps_spoilt(shape));
    for (double& entry : std::span(entries.data<double>(), entries.numel())) {
      entry = is_spoilt() ? one_of<double>({0, -1, NAN, infinity, 1e-300, 1e-40, 1e30, 1e300})
                          : static_cast<double>(1 + up_to(15)) / 16;
    }
    return entries;
  }

  Tensor filled(DType dtype, const Dims& shape) {
    const Dims dims = perhaps_spoilt(shape);
    std::vector<double> values(element_count(dims));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i * 5 % 7) - 3;
    return Tensor::from_values(dtype, dims, values);
  }

  std::span<const std::uint8_t> bytes_;
  std::size_t next_ = 0;
};

void judge_exact_output(const Problem& problem) {
  for (const OperandField& field : operand_fields) {
    const Tensor& stored = problem.stored().*field.tensor;
    const Tensor whole = padded(problem.resolved(), field.tokens, stored);
    if (!bit_identical(stored_as(problem.resolved(), field.tokens, whole, stored), stored)) std::abort();
  }
  const auto oracle = make_oracle(problem);
  const Tensor out = stored_result(problem, Role::out, oracle->exact().out.to(problem.dtype()));
  const auto results = judge_outputs(*oracle, default_profile(problem), {padded_result(problem, Role::out, out)});
  const auto is_finite = [](double x) { return std::isfinite(x); };
  if (results[0].verdict != Verdict::fail || !std::ranges::all_of(out.values(), is_finite)) return;
  fmt::print(stderr, "The exact output of {} fails: {}\n", problem.describe(), results[0].reason);
  for (const OperandField& field : operand_fields) {
    if (const auto& descale = problem.stored().storage.*field.descale)
      fmt::print(stderr, "{}_descale: {}\n", field.name, descale->values());
  }
  std::abort();
}

}  // namespace
}  // namespace attnparity

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace attnparity;
  Drawer drawer(data, size);
  Resolved call;
  try {
    call = resolve(drawer.operands());
  } catch (const InputError&) {
    return 0;
  }
  const Window window{drawer.up_to(3) - 1, drawer.up_to(3) - 1};
  const Problem problem(call.operands, band_mask(call.shape.mask_shape(), false, window, Alignment::bottom_right));
  judge_exact_output(problem);
  const Cut cut = drawer.cut(call.shape);
  if (holds_a_query(call.shape, cut)) judge_exact_output(cut_problem(problem, cut));
  return 0;
}
