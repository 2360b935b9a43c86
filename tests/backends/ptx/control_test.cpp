#include <catch2/catch_test_macros.hpp>

#include "tests/backends/ptx/forms.hpp"

namespace attnparity::testing {
namespace {

Cases counting(Bits count) {
  Cases cases(count);
  for (Bits i = 0; i < count; ++i) cases[i].a = i;
  return cases;
}

TEST_CASE("each lane leaves a loop in its own time") {
  const char* collatz = R"(mov.b32 d, 0;
    again: setp.le.u32 p, a, 1; @p bra done; add.u32 d, d, 1; and.b32 r0, a, 1; setp.eq.u32 p, r0, 0; @p bra even;
    mad.lo.u32 a, a, 3, 1; bra.uni again;
    even: shr.u32 a, a, 1; bra again;
    done:)";
  Values expected(128);
  for (Bits i = 0; i < expected.size(); ++i) {
    for (Bits n = i; n > 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) ++expected[i];
  }
  CHECK(run_snippet({collatz, "rr"}, counting(128)) == expected);
}

TEST_CASE("brx takes each lane to the label of its index") {
  const char* code = R"(mov.b32 d, 0; setp.lt.u32 p, a, 4;
    labels: .branchtargets third, first, second, first;
    @p brx.idx a, labels; add.u32 d, d, 1000;
    first: add.u32 d, d, 100; second: add.u32 d, d, 10; third: add.u32 d, d, 1;)";
  CHECK(run_snippet({code, "rr"}, counting(5)) == Values{1, 111, 11, 111, 1111});
}

TEST_CASE("lanes that end write nothing more, and a trap stops the kernel only where it is reached") {
  for (const std::string ending : {"@p exit;", "@p ret;"}) {
    CHECK(run_snippet({"setp.eq.u32 p, a, 1;" + ending + "add.u32 d, a, 5;", "rr"}, counting(3)) == Values{5, 0, 7});
  }
  const Snippet traps{"setp.eq.u32 p, a, 2; @p trap; mov.b32 d, a;", "rr"};
  CHECK(run_snippet(traps, counting(2)) == Values{0, 1});
  CHECK_THROWS_AS(run_snippet(traps, counting(3)), ptx::KernelFault);
}

TEST_CASE("a pointer to a function is unsupported, not malformed") {
  CHECK_THROWS_AS(run_snippet({"mov.u64 d, square_if_odd;", "l"}, counting(1)), Unsupported);
}

TEST_CASE("a call passes parameters both ways, and returns from anywhere") {
  const char* code = R"({ .param .b32 given; .param .b64 taken; st.param.b32 [given], a; st.param.b64 [taken], 9;
    @chosen call.uni (taken), square_if_odd, (given); ld.param.b64 d, [taken]; })";
  CHECK(run_snippet({code, "lr"}, counting(8)) == Values{9, 1, 2, 9, 4, 25, 9, 49});
}

}  // namespace
}  // namespace attnparity::testing
