#include <catch2/catch_test_macros.hpp>

#include "framework/base/core/error.hpp"
#include "tests/backends/ptx/support.hpp"
#include "tests/backends/says.hpp"

namespace attnparity::ptx::testing {
namespace {

template <class Error>
void require_refused(const std::string& text, const std::string& words) {
  CAPTURE(text.substr(0, 2000));
  CHECK_THROWS_MATCHES(Module(text).signature("trial"), Error, attnparity::testing::says(words));
}

}  // namespace

TEST_CASE("malformed PTX is refused, with the line and the cause") {
  const auto kernel = [](const std::string& body) { return Trial{body}.text(); };
  require_refused<InputError>("", "line 1 of the PTX: expected \".version\", got the end");
  require_refused<InputError>(
      "\x7F"
      "ELF",
      "expected \".version\"");
  require_refused<InputError>(header + "\n.entry trial() {\n ret;", "line 5 of the PTX: this brace is never closed");
  require_refused<InputError>(header + "/* ", "this comment is never closed");
  require_refused<InputError>(header + ".entry other() {}", "no kernel named trial");
  require_refused<InputError>(header + ".global .u8 x[2] = {1, 2, 3};", "longer than its variable");
  require_refused<InputError>(header + ".global .u8 x[65536][65536];", "1 GiB at most");
  require_refused<InputError>(kernel("add.u32 %r1, %r2;"), "add.u32 has too few operands");
  require_refused<InputError>(kernel("add.u32 %r1, %r2, %r9;"), "%r9 is not declared");
  require_refused<InputError>(kernel("add.u64 %rd1, %r2, 1;"), "%r2 must have 64 bits");
  require_refused<InputError>(kernel("mov.f32 %r1, 0f12;"), "8 hexadecimal digits");
  require_refused<InputError>(kernel("rem.u64 %rd1, !%rd2, 7;"), "only a predicate can be negated");
  require_refused<InputError>(kernel("bra %r1;"), "%r1 cannot stand here");
  require_refused<InputError>(kernel("a: a: ret;"), "defines a twice");
  require_refused<InputError>(kernel("ld.global.v2.u32 {%r1}, [%in];"), "must have 2 parts");
  require_refused<InputError>(kernel(std::string(100, '{') + std::string(100, '}')), "braces may nest 64 deep");
}

TEST_CASE("what the machine lacks is unsupported, by name, before anything runs") {
  require_refused<Unsupported>(".version 8.0\n.target sm_90a\n.address_size 64\n", "the PTX is for sm_90a");
  require_refused<Unsupported>(Trial{"ret; frob.u32 %r1; add.odd.u32 %r1, %r1, 1; mov.u32 %r1, %gridid;"}.text(),
                               "lacks: %gridid, add.odd.u32, frob.u32");
  require_refused<Unsupported>(Trial{"neg.s32 %r1, %r1, 1;"}.text(), "lacks: neg.s32");
  require_refused<Unsupported>(Trial{.body = "call f;", .prelude = ".func f() { call f; }"}.text(), "recursion, in f");
  require_refused<Unsupported>(Trial{.body = "call malloc;", .prelude = ".extern .func malloc();"}.text(),
                               "the function malloc");

  std::string doubling = ".func f0() { }";
  for (int level = 1; level <= 40; ++level) {
    const std::string call = "call f" + std::to_string(level - 1) + ";";
    doubling.append(".func f").append(std::to_string(level)).append("() {").append(call).append(call).append("}");
  }
  require_refused<Unsupported>(Trial{.body = "call f40;", .prelude = doubling}.text(), "over 4");
}

TEST_CASE("a signature has each parameter's place") {
  const Module module(header + R"(
    .entry k(.param .u8 a, .param .u64 .ptr .global .align 1 b, .param .align 16 .b8 c[20]) .maxntid 32, 4 {
      .shared .b32 s[3]; .local .b8 l[7];
    }
    .func f() {})");
  CHECK(module.kernels() == std::vector<std::string>{"k"});
  const Signature& signature = module.signature("k");
  CHECK(signature.parameters[1].offset_bytes == 8);
  CHECK(signature.parameters[2].offset_bytes == 16);
  CHECK(signature.parameter_bytes == 36);
  CHECK(signature.static_shared_bytes == 12);
  CHECK(signature.local_bytes == 7);
  CHECK(signature.most_threads == 128);
  CHECK_THROWS_AS(module.launch("k", {}, {}, {}), InputError);
}

TEST_CASE("braces scope registers and labels, as inline assembly needs") {
  const std::string step =
      "{ .reg.pred p; .reg .b32 %r1; mov.b32 %r1, 2*3+1; setp.eq.u32 p, %t, 0; @p bra skip;"
      "add.u32 %r2, %r2, %r1; skip: } // }\n";
  Trial trial{"mov.u32 %r1, 0x10; mov.u32 %r2, 010;" + step + step +
              "add.u32 %r2, %r2, %r1; st.u32 [ %out + 0 ], %r2;"};
  REQUIRE_FALSE(trial.run());
  CHECK(trial.out[0] == 24);
  CHECK(trial.out[1] == 38);
}

}  // namespace attnparity::ptx::testing
