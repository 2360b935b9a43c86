#include "tests/backends/ptx/forms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>

#include <random>
#include <sstream>
#include <utility>

namespace attnparity::testing {
namespace {

constexpr std::string_view register_names = "dabce";
constexpr Bits untouched = 0x5A5A5A5A5A5A5A5B;

struct Slot {
  Operands operands;
  std::array<Bits, 8> results;
  std::array<Bits, 8> spare;
};

int bits_of(char width) { return width == 'p' ? 1 : (width == 'h' ? 16 : (width == 'r' ? 32 : 64)); }
std::string type_of(char width) { return width == 'p' ? "pred" : fmt::format("b{}", bits_of(width)); }

/// The two additions cancel, but set a bit above a 16-bit value in the machine's row, which nothing may read.
std::string load(char name, char width, std::size_t offset) {
  if (width == 'p') return fmt::format("ld.global.u64 l0, [own+{}]; setp.ne.u64 {}, l0, 0;\n", offset, name);
  const std::string loaded = fmt::format("ld.global.b{} {}, [own+{}];\n", bits_of(width), name, offset);
  return width == 'h' ? loaded + fmt::format("add.u16 {0}, {0}, 0x8000; add.u16 {0}, {0}, 0x8000;\n", name) : loaded;
}

/// Sets the registers, runs the code, and stores the register `result` in the slot.
std::string trial(const Snippet& snippet, std::string_view code, std::size_t place, char result = 'd') {
  const char width = snippet.widths[0];
  std::string text = fmt::format("mov.{} d, {};\n", type_of(width), low_bits(untouched, bits_of(width)));
  for (std::size_t i = 1; i < snippet.widths.size(); ++i) text += load(register_names[i], snippet.widths[i], 8 * i - 8);
  text += code;
  const std::size_t offset = offsetof(Slot, results) + 8 * place;
  if (width == 'p') return text + fmt::format("selp.u64 l0, 1, 0, {}; st.global.u64 [own+{}], l0;\n", result, offset);
  return text + fmt::format("st.global.b{} [own+{}], {};\n", bits_of(width), offset, result);
}

bool is_opcode(const Snippet& snippet) { return snippet.code.find(';') == std::string::npos; }

std::string statements(const Snippet& snippet, char result = 'd') {
  if (!is_opcode(snippet)) return snippet.code;
  std::string text = snippet.code + ' ' + result;
  for (std::size_t i = 1; i < snippet.widths.size(); ++i) text += fmt::format(", {}", register_names[i]);
  return text + ';';
}

std::string guarded(const std::string& code) {
  std::string text;
  std::istringstream stream(code);
  for (std::string statement; std::getline(stream, statement, ';');) text += "@chosen " + statement + ';';
  return text;
}

bool is_chosen(std::size_t thread) { return thread % 3 != 0; }

std::string kernel_of(const Snippet& snippet, std::string_view body) {
  std::string registers;
  for (std::size_t i = 0; i < snippet.widths.size(); ++i) {
    registers += fmt::format(".reg .{} {};\n", type_of(snippet.widths[i]), register_names[i]);
  }
  return fmt::format(R"(.version 8.7
.target sm_80
.address_size 64
.extern .shared .align 16 .b8 dynamic[];
.const .align 4 .b32 constants[2] = {{7, -9}};
.func (.param .b64 result) square_if_odd(.param .b32 number) {{
  .reg .pred p; .reg .b32 r<2>; .reg .b64 l;
  ld.param.u32 r0, [number]; cvt.u64.u32 l, r0; st.param.b64 [result], l;
  and.b32 r1, r0, 1; setp.eq.u32 p, r1, 0; @p ret;
  mul.wide.u32 l, r0, r0; st.param.b64 [result], l; ret;
}}
.entry forms(.param .u64 slots) {{
  .reg .pred p, q, chosen; .reg .b16 h<4>; .reg .b32 r<4>, i; .reg .b64 l<2>, own, slot;
  .shared .align 16 .b8 common[4096]; .local .align 16 .b8 private[32];
  {}
  mov.u32 i, %ctaid.z; mov.u32 r0, %nctaid.y; mov.u32 r1, %ctaid.y; mad.lo.u32 i, i, r0, r1;
  mov.u32 r0, %nctaid.x; mov.u32 r1, %ctaid.x; mad.lo.u32 i, i, r0, r1;
  mov.u32 r0, %ntid.z; mov.u32 r1, %tid.z; mad.lo.u32 i, i, r0, r1;
  mov.u32 r0, %ntid.y; mov.u32 r1, %tid.y; mad.lo.u32 i, i, r0, r1;
  mov.u32 r0, %ntid.x; mov.u32 r1, %tid.x; mad.lo.u32 i, i, r0, r1;
  ld.param.u64 own, [slots]; mad.wide.u32 own, i, {}, own; add.u64 slot, own, {};
  rem.u32 r0, i, 3; setp.ne.u32 chosen, r0, 0;
  {}
  ret;
}})",
                     registers, sizeof(Slot), offsetof(Slot, spare), body);
}

std::vector<Slot> run_body(const Snippet& snippet, std::string_view body, const Cases& cases, simt::Launch launch,
                           const ptx::Options& options) {
  const auto count = static_cast<std::int64_t>(cases.size());
  if (launch.threads.x == 1) launch = {.blocks = {(count + 63) / 64}, .threads = {64}};
  std::vector<Slot> slots(cases.size() + 63);
  std::ranges::transform(cases, slots.begin(), [](const Operands& operands) { return Slot{operands, {}, {}}; });
  ptx::Memory memory;
  const ptx::Address address = memory.add({"slots", std::as_writable_bytes(std::span(slots))});
  ptx::Module(kernel_of(snippet, body)).launch("forms", launch, std::as_bytes(std::span(&address, 1)), memory, options);
  slots.resize(cases.size());
  return slots;
}

}  // namespace

Values run_snippet(const Snippet& snippet, const Cases& cases, simt::Launch launch, const ptx::Options& options) {
  Values results;
  for (const Slot& slot : run_body(snippet, trial(snippet, statements(snippet), 0), cases, launch, options)) {
    results.push_back(slot.results[0]);
  }
  return results;
}

void check_form(const Snippet& snippet, const Cases& cases, const Reference& reference) {
  INFO(snippet.code);
  const std::string code = statements(snippet);
  std::string body = trial(snippet, code, 0) + trial(snippet, guarded(code), 1) +
                     trial(snippet, "@!chosen bra past;" + code + "past:", 2);
  std::size_t trials = 3;
  for (std::size_t i = 1; i < snippet.widths.size() && is_opcode(snippet); ++i) {
    const char name = register_names[i];
    if (snippet.widths[i] == snippet.widths[0]) body += trial(snippet, statements(snippet, name), trials++, name);
  }
  std::vector<Slot> slots;
  REQUIRE_NOTHROW(slots = run_body(snippet, body, cases, {}, {}));
  REQUIRE(!slots.empty());
  const int bits = bits_of(snippet.widths[0]);
  for (std::size_t thread = 0; thread < slots.size(); ++thread) {
    const auto& [x, results, spare] = slots[thread];
    const Bits result = low_bits(reference(x, results[0]), bits);
    for (std::size_t place = 0; place < trials; ++place) {
      const Bits expected = (place == 1 || place == 2) && !is_chosen(thread) ? low_bits(untouched, bits) : result;
      if (results[place] == expected) continue;
      FAIL_CHECK(fmt::format("trial {} of {:#x}, {:#x}, {:#x}, {:#x} gives {:#x}, not {:#x}", place, x.a, x.b, x.c, x.e,
                             results[place], expected));
      return;
    }
  }
}

void check_form(const Snippet& snippet, const Cases& cases, const std::function<Bits(const Operands&)>& reference) {
  check_form(snippet, cases, [&](const Operands& operands, Bits /*given*/) { return reference(operands); });
}

Cases combinations(const Values& a, const Values& b, const Values& c, const Values& e) {
  Cases cases(a.size() * b.size() * c.size() * e.size());
  for (std::size_t i = 0; i < cases.size(); ++i) {
    std::size_t rest = i;
    const auto next = [&](const Values& values) {
      return values[std::exchange(rest, rest / values.size()) % values.size()];
    };
    cases[i] = {next(a), next(b), next(c), next(e)};
  }
  return cases;
}

Values integer_values(int bits) {
  Values values{0, 1, 2, 7, low_bits(-3, bits)};
  for (int width = 8; width <= bits; width *= 2) {
    const Bits sign = Bits{1} << (width - 1);
    for (const Bits value : {sign - 1, sign, 2 * sign - 1, ~sign}) values.push_back(low_bits(value, bits));
  }
  std::mt19937_64 random(bits);
  for (int i = 0; i < 4; ++i) values.push_back(low_bits(random(), bits));
  return values;
}

}  // namespace attnparity::testing
