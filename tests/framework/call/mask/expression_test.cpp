#include "framework/call/mask/expression.hpp"

#include <fmt/format.h>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "framework/base/core/error.hpp"
#include "framework/call/expression/compile.hpp"
#include "framework/call/mask/presets.hpp"
#include "tests/framework/call/mask/helpers.hpp"

namespace attnparity::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

const std::map<std::string, Tensor> tensors{
    {"doc", tensor_of(DType::i32, {4}, {5, 5, 6, 6})},
    {"keep", tensor_of(DType::boolean, {2, 4}, {1, 1, 0, 1, 0, 0, 1, 1})},
    {"self.small", tensor_of(DType::u8, {4}, {0, 1, 2, 200})},
    {"score", tensor_of(DType::fp32, {4}, {0.1, 0.2, std::nan(""), 0.4})},
    {"window", tensor_of(DType::i64, {}, {2})},
    {"wide", tensor_of(DType::i64, {2, 1}, {1, 3}).broadcast_to({2, 4}).permuted({1, 0})},
};

/// What the one query of a head sees of four keys.
std::string row_of(const std::string& source) { return picture(expression_mask({2, 1, 1, 4}, source, tensors)); }

std::string error_of(const std::string& source, const MaskShape& shape = {2, 1, 4, 4}) {
  try {
    expression_mask(shape, source, tensors);
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST_CASE("numbers and operators mean what they do in Python") {
  for (const char* truth : {"1 + 2 * 3 == 7",
                            "10 - 3 - 2 == 5",
                            "2 ** 3 ** 2 == 512",
                            "-2 ** 2 == -4",
                            "2 ** -1 == .5",
                            "-7 // 2 == -4",
                            "7 // -2 == -4",
                            "-7 % 3 == 2",
                            "7 % -3 == -2",
                            "7 / 2 == 3.5",
                            "1 // 0.1 == 9",
                            "-7.5 % 2 == 0.5",
                            "1 << 2 + 1 == 8",
                            "-9 >> 1 == -5",
                            "-9 >> 99 == -1",
                            "1 | 6 ^ 3 & 5 == 7",
                            "~5 == -6",
                            "~False",
                            "True + True == 2",
                            "--3 == +3",
                            "0x1F + 0b11 + 0o7 + 1_000 == 1041",
                            "1e-1 == 0.1",
                            "0.1 + 0.2 != 0.3",
                            "(-1) ** 9223372036854775807 == -1",
                            "min(3, 1, 2) + max(4, 5,) == 6"}) {
    CAPTURE(truth);
    CHECK(row_of(truth) == "####");
    CHECK(row_of(fmt::format("~({})", truth)) == "....");
  }
}

TEST_CASE("tensors and functions mean what they do in torch") {
  const auto [source, expected] = GENERATE(table<std::string, std::string>({
      {"keep[b, kv_idx]", "##.#"},
      {"~keep[b - 1][kv_idx]", "##.."},
      {"keep[-2, -1 - kv_idx]", "#.##"},
      {"doc[kv_idx - 1] == doc[-1]", "#..#"},
      {"doc[doc[kv_idx] - 4] == 6", "..##"},
      {"kv_idx < window", "##.."},
      {"wide[kv_idx, 1] == kv_idx", "...#"},
      {"~self.small[kv_idx] == 55", "...#"},
      {"score[kv_idx] == 0.1", "#..."},  // The number is rounded to the tensor's fp32.
      {"score[kv_idx] < 1", "##.#"},
      {"torch.minimum(score[kv_idx], score[0]) != score[0]", "..#."},
      {"kv_idx + 16777216 + 0.0 == 16777216", "##.."},  // An integer tensor and a float make fp32.
      {"(kv_idx / 2).long() == 1", "..##"},
      {"keep[0, kv_idx] + keep[1, kv_idx] == 1", "####"},
      {"keep[0, kv_idx] * 2 + keep[1, kv_idx] == 3", "...#"},
      {"(kv_idx - 2).abs() == abs(torch.abs(-1))", ".#.#"},
      {"torch.where(kv_idx < 2, kv_idx, -kv_idx) < -2", "...#"},
      {"kv_idx.clamp(1, 2) == torch.maximum(kv_idx, window)", "..#."},
      {"torch.logical_and(kv_idx, torch.logical_not(kv_idx % 2))", "..#."},
      {"torch.logical_or(kv_idx == 0, kv_idx // 3)", "#..#"},
      {"kv_idx & 1 == 0", "#.#."},
      {"kv_idx == kv_len - q_len", "...#"},
      {"return (kv_idx > 0)  # Not the first,\n  & \\\n  (kv_idx < 3)", ".##."},
  }));
  CAPTURE(source);
  CHECK(row_of(source) == expected);
}

TEST_CASE("a FlexAttention mask_mod can be pasted") {
  const MaskShape shape{2, 3, 300, 300};
  const Tensor sample_id = random_labels(DType::i64, {2, 300}, Random(1), 0, 9, 110);
  const Tensor modality = random_labels(DType::i64, {2, 300}, Random(2), 0, 1, 20);
  const Mask pasted = expression_mask(shape,
                                      "(sample_id[b, q_idx] == sample_id[b, kv_idx]) & ((q_idx >= kv_idx) |\n"
                                      "    ((modality[b, q_idx] == 1) & (modality[b, kv_idx] == 1)))",
                                      {{"sample_id", sample_id}, {"modality", modality}});
  CHECK(same_pairs(pasted, mixed_modality_mask(shape, sample_id, modality)));
  CHECK(pasted.distinct_batches() == 2);
  CHECK(pasted.distinct_heads() == 1);
  CHECK_THAT(pasted.rule().describe(), ContainsSubstring("kv_idx) | ((modality[b, q_idx] == 1)"));
}

TEST_CASE("presets can be written as words") {
  using enum Alignment;
  const MaskShape square{1, 2, 140, 140};
  const MaskShape decode{1, 2, 30, 140};
  CHECK(same_pairs(expression_mask(square, "causal"), causal_mask(square, top_left)));
  CHECK(same_pairs(expression_mask(square, "sliding_window(64)"), window_mask(square, 63, 0, top_left)));
  CHECK(same_pairs(expression_mask(square, "prefix_lm(16)"), prefix_lm_mask(square, 16)));
  CHECK(same_pairs(expression_mask(decode, "causal_top_left()"), causal_mask(decode, top_left)));
  CHECK(same_pairs(expression_mask(decode, "causal_bottom_right"), causal_mask(decode, bottom_right)));
  CHECK(same_pairs(expression_mask(decode, "sliding_window_bottom_right(5, 2)"),
                   window_mask(decode, 5, 2, bottom_right)));
  CHECK(picture(expression_mask({1, 2, 3, 3}, "sliding_window(h + 1)"), 0, 1) == "#.. ##. .##");
  CHECK_THAT(error_of("causal", decode),
             ContainsSubstring("causal_top_left") && ContainsSubstring("causal_bottom_right"));
}

TEST_CASE("a preset that is aligned bottom-right takes each sequence's own diagonal") {
  const MaskShape ragged{2, 1, 2, 4, std::make_shared<Lengths>(Lengths{{2, 2}, {4, 2}})};
  const Mask causal = expression_mask(ragged, "causal_bottom_right");
  CHECK(picture(causal, 0) == "###. ####");
  CHECK(picture(causal, 1) == "#... ##..");
  CHECK(same_pairs(expression_mask(ragged, "sliding_window_bottom_right(1, 0)"),
                   window_mask(ragged, 1, 0, Alignment::bottom_right)));
}

TEST_CASE("a bad expression gets its place and cause") {
  const auto [source, expected] = GENERATE(table<std::string, std::string>({
      {"", "column 1: expected a value, but the expression ends"},
      {"(q_idx >= kv_idx", "column 17: expected ')'"},
      {"q_idx kv_idx", "column 7: expected an operator, got 'kv_idx'"},
      {"causal &\n  $", "line 2, column 3: unexpected character '$'"},
      {"q_idx \xE2\x89\xA5 kv_idx", "column 7: unexpected byte 0xE2"},
      {"q_idx > 12ab", "column 9: '12ab' is not a number"},
      {"q_idx > 99999999999999999999", "column 9: 99999999999999999999 does not fit"},
      {"q_idx >= k_idx", "column 10: unknown name 'k_idx' (did you mean 'q_idx'?)"},
      {"docs[q_idx] == 1", "column 1: unknown name 'docs' (did you mean 'doc'?)"},
      {"sliding-window(3)", "written with underscores, as in sliding_window"},
      {"torch.wher(causal, 1, 0)", "column 7: unknown function 'wher' (did you mean 'where'?)"},
      {"abs(1, 2)", "'abs' takes 1 argument, got 2"},
      {"sliding_window", "takes 1 or 2 arguments, got 0"},
      {"sliding_window(0)", "must be 1 or more here, got 0"},
      {"q_idx - kv_idx", "column 7: the result must be boolean, got i64"},
      {"q_idx >= kv_idx and kv_idx > 0", "column 17: 'and' cannot be used in an expression: write (x) & (y)"},
      {"not causal", "write ~(x)"},
      {"causal if h else True", "write torch.where"},
      {"0 <= q_idx - kv_idx < 2", "column 21: comparisons cannot be chained"},
      {"q_idx >= kv_idx & doc[q_idx] == doc[kv_idx]", "column 30: comparisons cannot be chained"},
      {"q_idx >= kv_idx & keep[b, kv_idx]", "column 17: '&' binds tighter than '>='"},
      {"causal | kv_idx & 1 | 0 < 2", "column 8: '|' binds tighter than '<'"},
      {"keep[kv_idx]", "'keep' has shape [2, 4] and needs one index for each axis, got 1"},
      {"keep[b, :]", "no slices"},
      {"doc[q_idx / 2] == 0", "must be a signed integer, got fp32"},
      {"doc[causal] == 0", "must be a signed integer"},
      {"q_idx[0] == 0", "'q_idx' is not a tensor"},
      {"causal & 1.0", "need integers or booleans"},
      {"causal - causal", "not defined on booleans"},
      {"torch.where(q_idx, causal, causal)", "condition of 'where' must be boolean"},
      {"doc[4] == 0", "column 1: index 4 is out of range for an axis of size 4 ('doc' has shape [4])"},
      {"5 == doc[q_idx - 5]", "column 6: index -5 is out of range"},
      {"q_idx % (kv_idx - 2) == 0", "column 7: division by zero, at b=0, h=0, q_idx=0, kv_idx=2"},
      {"1 / kv_idx > 0", "division by zero"},
      {"q_idx << 62 > 0", "overflows"},
      {"q_idx ** 40 > 0", "overflows"},
      {"(-9223372036854775807 - 1) // -1 > 0", "overflows"},
      {"self.small[q_idx] - 1 > 0", "column 19: the value overflows u8"},
      {"2 ** (q_idx - 1) > 0", "negative power"},
      {"1 >> -q_idx > 0", "negative shift"},
  }));
  CAPTURE(source);
  CHECK_THAT(error_of(source), ContainsSubstring(expected));
}

TEST_CASE("a fault is found even where the mask's value does not depend on it") {
  const MaskShape large{2, 1, 1000, 1000};
  CHECK_THAT(error_of("False & (doc[kv_idx] == 0)", large), ContainsSubstring("index 4 is out of range"));
  CHECK_THAT(error_of("torch.where(kv_idx < 4, doc[kv_idx], 0) >= 0", large), ContainsSubstring("index 4"));
  CHECK_THAT(error_of("True | (doc[4 * ((b == 1) & (q_idx == 777) & (kv_idx == 555))] > 0)", large),
             ContainsSubstring("at b=1, h=0, q_idx=777, kv_idx=555"));
  CHECK(error_of("doc[q_idx - q_idx] > 0", large) == "no error");  // Intervals alone cannot clear this one.
}

TEST_CASE("length and nesting are limited, and what is within the limits runs") {
  CHECK(row_of(repeated("(", 64) + "kv_idx > 1" + repeated(")", 64)) == "..##");
  CHECK(row_of("kv_idx" + repeated("+h", 4990) + " > 1") == "..##");
  CHECK(row_of("kv_idx" + repeated(".abs()", 1600) + " > 1") == "..##");
  for (const char* opener : {"(", "-", "2**", "abs(", "doc["}) {
    CHECK_THAT(error_of(repeated(opener, 2000)), ContainsSubstring("nested more than 64 deep"));
  }
  CHECK_THAT(error_of(repeated("(", 100'001)), ContainsSubstring("at most 100000 characters"));
}

TEST_CASE("tensor_names lists the tensors that an expression reads") {
  CHECK(expression::tensor_names(expression::Purpose::mask,
                                 "causal & (outer[b, self.inner[q_idx]] < abs(limit)) & outer[0, 0].bool()") ==
        std::vector<std::string>{"outer", "self.inner", "limit"});
  CHECK(expression::tensor_names(expression::Purpose::mask, "sliding_window(3)").empty());
  CHECK_THROWS_AS(expression::tensor_names(expression::Purpose::mask, "doc["), InputError);
}

}  // namespace
}  // namespace attnparity::testing
