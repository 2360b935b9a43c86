#include "backends/ptx/instructions/matrices.hpp"

#include <algorithm>
#include <cstring>

#include "backends/ptx/instructions/accesses.hpp"
#include "backends/ptx/instructions/floats.hpp"
#include "backends/ptx/instructions/fragments.hpp"
#include "backends/ptx/instructions/table.hpp"
#include "backends/ptx/run/block.hpp"

namespace attnparity::ptx {
namespace {

void require_whole_warp(const Instruction& instruction, const Warp& warp) {
  if (warp.active == all_lanes) return;
  warp.block->fault(Finding::barrier, {warp, instruction, warp.first_active()},
                    "a matrix instruction needs all 32 lanes of the warp, and some have ended");
}

void emit_aligned(Builder& builder, Emission emission) {
  emission.inputs.push_back(builder.constant(all_lanes).low);
  emission.flow = Flow::aligned;
  builder.emit(emission);
}

Fragments fragments_of(const Instruction& instruction, Warp& warp) {
  require_whole_warp(instruction, warp);
  const auto input = [&](int place) { return &warp.input(instruction, place); };
  const auto output = [&](int place) { return &warp.output(instruction, place); };
  return {{output(0), output(1), output(2), output(3)},
          {input(0), input(1), input(2), input(3)},
          {input(4), input(5)},
          {input(6), input(7), input(8), input(9)}};
}

template <bool SumsInFp16>
void run_product(const Instruction& instruction, Warp& warp) {
  const auto type = static_cast<simt::OperandType>(instruction.variant);
  simt::TensorCoreModel model = simt::model_of(warp.block->options().tensor_core, type);
  model.sums_in_fp16 = SumsInFp16;
  multiply_fragments(model, type, fragments_of(instruction, warp));
}

/// m16n8k32 of bytes. Bits 0 and 1 of the variant say whether A and B are signed, and bit 2 whether the sum saturates.
ATTNPARITY_VECTORISED void run_integer_product(const Instruction& instruction, Warp& warp) {
  const Fragments fragments = fragments_of(instruction, warp);
  std::int16_t a[16][32];
  std::int16_t b[8][32];
  const auto unpack = [&](const Row& row, int signed_bit, std::int16_t (*to)[32], int first_k) {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof row>>(row);
    const int sign = (instruction.variant & signed_bit) != 0 ? 0x80 : 0;
    for (int group = 0; group < 8; ++group) {
      for (int k = 0; k < 16; ++k)
        to[group][first_k + k] = static_cast<std::int16_t>((bytes[16 * group + k] ^ sign) - sign);
    }
  };
  for (int i = 0; i < 4; ++i) unpack(*fragments.a[i], 1, a + i % 2 * 8, i / 2 * 16);
  for (int i = 0; i < 2; ++i) unpack(*fragments.b[i], 2, b, i * 16);
  Row sums[4];
  for (int i = 0; i < 4; ++i) {
    for (int lane = 0; lane < warp_size; ++lane) {
      s32 dot = 0;
      for (int k = 0; k < 32; ++k) dot += a[lane / 4 + i / 2 * 8][k] * b[lane % 4 * 2 + i % 2][k];
      const s64 sum = s64{dot} + static_cast<s32>(fragments.c[i]->lane[lane]);
      sums[i].lane[lane] =
          static_cast<u32>((instruction.variant & 4) != 0 ? std::clamp<s64>(sum, INT32_MIN, INT32_MAX) : sum);
    }
  }
  for (int i = 0; i < 4; ++i) *fragments.d[i] = sums[i];
}

void emit_fragments(Builder& builder, Handler run, std::uint8_t variant, const Product& product) {
  Emission emission{.run = run, .outputs = {product.d.begin(), product.d.end()}, .variant = variant};
  for (const auto& rows : {product.a, product.b, product.c})
    emission.inputs.insert(emission.inputs.end(), rows.begin(), rows.end());
  emit_aligned(builder, emission);
}

void multiply_matrices(Form& form) {
  for (const char* modifier : {"sync", "aligned", "row", "col"}) form.need(modifier);
  const Type sum = form.take_type();
  const Type of_a = form.take_type();
  const Type of_b = form.take_type();
  Form::only_if(form.take_type() == sum);
  const std::string_view shape = form.need_one_of({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  const int depth_bits = std::stoi(std::string(shape.substr(6))) * of_a.bits;
  const bool is_integer = sum.is_signed() && sum.bits == 32 && of_a.bits == 8 && of_b.bits == 8;
  Form::only_if((depth_bits == 128 || depth_bits == 256) &&
                (is_integer || ((sum == f32 || sum == f16) && of_a == of_b)));

  // The shape of half the depth is the other with zeros, which change no sum.
  std::vector<RowIndex> a = rows_to_read(form, 1, depth_bits / 64);
  std::vector<RowIndex> b = rows_to_read(form, 2, depth_bits / 128);
  a.resize(4, form.constant(0).low);
  b.resize(2, form.constant(0).low);
  const std::vector<RowIndex> c = rows_to_read(form, 3, sum.bits / 8);
  const std::vector<RowIndex> d = rows_to_write(form, 0, sum.bits / 8);
  if (!is_integer) return emit_product(form.builder, {operand_type(of_a), d, a, b, c});
  const int variant = (of_a.is_signed() ? 1 : 0) | (of_b.is_signed() ? 2 : 0) | (form.take("satfinite") ? 4 : 0);
  emit_fragments(form.builder, run_integer_product, static_cast<std::uint8_t>(variant), {{}, d, a, b, c});
}

/// Lanes 8i to 8i + 7 give the addresses of matrix i's rows, whose 128 bytes are register i of the whole warp.
template <bool Transposes>
void run_matrix_load(const Instruction& instruction, Warp& warp) {
  require_whole_warp(instruction, warp);
  Access access = access_of(instruction, warp);
  access.lanes = all_lanes >> (warp_size - 8 * instruction.outputs);
  LaneData data;
  load(AccessKind::of(instruction).space, access, data);
  for (int i = 0; i < instruction.outputs; ++i) {
    Row& row = warp.output(instruction, i);
    std::memcpy(row.lane, data.of(8 * i), sizeof row);
    if constexpr (Transposes) transpose_halves(row);
  }
}

void take_matrix_shape(Form& form) {
  for (const char* modifier : {"sync", "aligned", "m8n8", "b16"}) form.need(modifier);
}

void load_matrices(Form& form) {
  take_matrix_shape(form);
  Emission emission = accessing(form.take("trans") ? run_matrix_load<true> : run_matrix_load<false>,
                                form.reference(1, form.take_space()), 16);
  emission.outputs = rows_to_write(form, 0, form.need_one_of({"x1", "x2", "x4"})[1] - '0');
  emit_aligned(form.builder, emission);
}

void move_matrix(Form& form) {
  take_matrix_shape(form);
  form.need("trans");
  constexpr Handler run = [](const Instruction& instruction, Warp& warp) {
    require_whole_warp(instruction, warp);
    transpose_halves(warp.output(instruction, 0) = warp.input(instruction, 0));
  };
  emit_aligned(form.builder, {.run = run, .outputs = rows_to_write(form, 0, 1), .inputs = rows_to_read(form, 1, 1)});
}

}  // namespace

void emit_product(Builder& builder, const Product& product) {
  const auto variant = static_cast<std::uint8_t>(product.type);
  if (product.d.size() == 4) return emit_fragments(builder, run_product<false>, variant, product);
  Form::only_if(product.type == simt::OperandType::fp16);
  std::array<RowIndex, 4> c{};
  std::array<RowIndex, 4> d{};
  for (int i = 0; i < 4; ++i) {
    c[i] = half_to_float(builder, {product.c[i / 2]}, f16, i % 2).low;
    d[i] = builder.temporary().low;
  }
  emit_fragments(builder, run_product<true>, variant, {product.type, d, product.a, product.b, c});
  for (int i = 0; i < 2; ++i)
    builder.assign({product.d[i]}, floats_to_halves(builder, {d[2 * i]}, {d[2 * i + 1]}, f16));
}

simt::OperandType operand_type(Type type) {
  if (type.kind == Type::Kind::tf32) return simt::OperandType::tf32;
  Form::only_if(type.is_half() && !type.is_pair);
  return type.kind == Type::Kind::bfloat ? simt::OperandType::bf16 : simt::OperandType::fp16;
}

std::vector<RowIndex> rows_to_read(Form& form, std::size_t index, std::size_t count) {
  std::vector<RowIndex> rows;
  for (const Operand* part : form.parts(index, count)) {
    rows.push_back(form.read(*part, part->kind == Operand::Kind::float64 ? f32 : b32).low);
  }
  return rows;
}

std::vector<RowIndex> rows_to_write(Form& form, std::size_t index, std::size_t count) {
  std::vector<RowIndex> rows;
  for (const Operand* part : form.parts(index, count)) rows.push_back(form.row_to_write(*part));
  return rows;
}

Family matrix_instructions() {
  return {{"mma", multiply_matrices}, {"ldmatrix", load_matrices}, {"movmatrix", move_matrix}};
}

}  // namespace attnparity::ptx
