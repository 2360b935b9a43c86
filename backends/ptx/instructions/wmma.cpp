// nvcuda::wmma for tiles of 16 by 16, as sm_80 runs it: two mma side by side, on mma's fragments.

#include <fmt/format.h>

#include "backends/ptx/instructions/accesses.hpp"
#include "backends/ptx/instructions/integers.hpp"
#include "backends/ptx/instructions/matrices.hpp"
#include "backends/ptx/instructions/special_registers.hpp"
#include "backends/ptx/instructions/table.hpp"
#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {
namespace {

/// Of A or B. A fragment of fp16 holds its four registers twice.
std::size_t register_count(Type type) { return type == f16 ? 8 : 4; }
/// Of C or D, which have eight elements.
std::size_t sum_register_count(Type type) { return type.bits / 4; }

void take_shape(Form& form, Type type) {
  form.need("sync");
  form.need("aligned");
  if (type == f32) {
    form.need_one_of({"m16n16k16", "m16n16k8"});
  } else {
    form.need(operand_type(type) == simt::OperandType::tf32 ? "m16n16k8" : "m16n16k16");
  }
}

/// Its inputs are the tile's address and its stride. CUDA asks 32 bytes of the address, but a GPU needs only 16.
void require_aligned_tile(const Instruction& instruction, Warp& warp) {
  const Access tile = access_of(instruction, warp);
  const int lane = warp.first_active();
  const u32 stride = warp.input(instruction, 2).lane[lane];
  if (tile.address[lane] % 16 == 0 && stride * tile.size_bytes % 16 == 0) return;
  warp.block->fault(
      Finding::misaligned, tile.by(lane),
      fmt::format("a wmma tile is misaligned: its start and its stride must be multiples of 16 bytes, and "
                  "they are {} past one, and {}",
                  tile.address[lane] % 16, stride * tile.size_bytes));
}

/// Where a lane's elements of a fragment lie in memory.
class Elements {
 public:
  Elements(Form& form, char matrix, Type type, std::size_t address)
      : form_(form), matrix_(matrix), type_(type), start_(form.reference(address, form.take_space())) {
    take_shape(form, type);
    Form::only_if(type == f16 || (matrix == 'c') == (type == f32));
    // A line is a row of A or C, or a column of B.
    lines_are_apart_ = (form.need_one_of({"row", "col"}) == "row") != (matrix == 'b');
    const bool is_shallow = type.kind == Type::Kind::tf32 && lines_are_apart_;
    stride_ = form.operand_count() > 2 ? form.read(2, b32) : form.constant(is_shallow ? 8 : 16);
    Emission check = accessing(require_aligned_tile, start_, type.bits / 8);
    check.inputs.insert(check.inputs.end(), {stride_.low, form.constant(all_lanes).low});
    check.flow = Flow::aligned;
    form.builder.emit(check);
    lane_ = *read_special_register("%laneid", form.builder);
  }

  Reference of(int index, int half) const {
    const int per_lane = type_.kind == Type::Kind::tf32 ? 1 : 2;
    if (matrix_ == 'c' && type_ == f16) index = 2 * index + half;
    const int line = (matrix_ == 'a' ? index % 2 : index / 2 % 2) * 8;
    int along = (matrix_ == 'a' ? index / 2 : index % 2) * 4 * per_lane + half;
    if (matrix_ == 'c') along = index / 4 * 8 + index % 2;
    const auto number = [&](int value) { return form_.constant(value); };
    const Value of_line =
        form_.compute(lanewise<[](u32 lane, u32 first) { return lane / 4 + first; }>, {lane_, number(line)});
    const Value in_line = form_.compute(lanewise<[](u32 lane, u32 step, u32 first) { return lane % 4 * step + first; }>,
                                        {lane_, number(per_lane), number(along)});
    constexpr auto address = [](u64 start, u32 major, u32 minor, u32 stride, u32 size) {
      return start + (u64{major} * stride + minor) * size;
    };
    return {start_.space,
            form_.compute(lanewise<address>, {start_.base, lines_are_apart_ ? of_line : in_line,
                                              lines_are_apart_ ? in_line : of_line, stride_, number(type_.bits / 8)}),
            start_.offset};
  }

 private:
  Form& form_;
  char matrix_;
  Type type_;
  Reference start_;
  bool lines_are_apart_;
  Value stride_;
  Value lane_;
};

void load_fragment(Form& form) {
  const char matrix = form.need_one_of({"a", "b", "c"})[0];
  const Type type = form.take_type();
  const Elements elements(form, matrix, type, 1);
  const std::vector<const Operand*> targets =
      form.parts(0, matrix == 'c' ? sum_register_count(type) : register_count(type));
  std::vector<Value> words(matrix == 'c' ? targets.size() : 4);
  for (int index = 0; index < std::ssize(words); ++index) {
    std::vector<Value> halves(32 / type.bits);
    for (int half = 0; half < std::ssize(halves); ++half) {
      halves[half] = load_words(form.builder, elements.of(index, half), type.bits / 8)[0];
    }
    words[index] = packed(form.builder, halves, 16);
  }
  for (std::size_t index = 0; index < targets.size(); ++index) form.write(*targets[index], words[index % words.size()]);
}

void store_fragment(Form& form) {
  form.need("d");
  const Type type = form.take_type();
  const Elements elements(form, 'c', type, 0);
  const std::vector<RowIndex> rows = rows_to_read(form, 1, sum_register_count(type));
  for (int index = 0; index < std::ssize(rows); ++index) {
    for (int half = 0; half < 32 / type.bits; ++half) {
      const Value element = extracted(form.builder, {rows[index]}, {Type::Kind::untyped, type.bits}, half);
      store_words(form.builder, elements.of(index, half), type.bits / 8, std::array{element});
    }
  }
}

void multiply_tiles(Form& form) {
  form.need_one_of({"row", "col"});
  form.need_one_of({"row", "col"});
  const Type sum = form.take_type();
  Type type = form.take_type();
  if (type == sum) {
    Form::only_if(sum == f32 || sum == f16);
    type = f16;  // It goes unsaid.
  } else {
    Form::only_if(sum == f32 && form.take_type() == type && form.take_type() == f32);
  }
  take_shape(form, type);
  const std::vector<RowIndex> a = rows_to_read(form, 1, register_count(type));
  const std::vector<RowIndex> b = rows_to_read(form, 2, register_count(type));
  const std::vector<RowIndex> c = rows_to_read(form, 3, sum_register_count(sum));
  const std::size_t per_side = c.size() / 2;
  std::vector<RowIndex> d(c.size());
  for (RowIndex& row : d) row = form.builder.temporary().low;
  for (std::size_t side = 0; side < 2; ++side) {
    emit_product(form.builder,
                 {operand_type(type), std::span(d).subspan(per_side * side, per_side), std::span(a).first(4),
                  std::span(b).subspan(2 * side, 2), std::span(c).subspan(per_side * side, per_side)});
  }
  const std::vector<const Operand*> targets = form.parts(0, d.size());
  for (std::size_t index = 0; index < d.size(); ++index) form.write(*targets[index], {d[index]});
}

void warp_matrix(Form& form) {
  const std::string_view step = form.need_one_of({"load", "store", "mma"});
  (step == "load" ? load_fragment : (step == "store" ? store_fragment : multiply_tiles))(form);
}

}  // namespace

Family wmma_instructions() { return {{"wmma", warp_matrix}}; }

}  // namespace attnparity::ptx
