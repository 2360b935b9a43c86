#pragma once

// A matcher for Catch2 3 that applies the full judge:
//
//     CHECK_THAT(out, attnparity::api::IsAttentionOf({q, k, v, "q_idx >= kv_idx"}));

#include <catch2/catch_tostring.hpp>
#include <catch2/matchers/catch_matchers.hpp>
#include <optional>
#include <string>
#include <utility>

#include "attnparity/testing.hpp"

namespace attnparity::api {

/// Matches an output whose error is rounding noise. An inconclusive verdict is no match.
class IsAttentionOf final : public Catch::Matchers::MatcherBase<Tensor> {
 public:
  explicit IsAttentionOf(Attention call, std::optional<Tensor> lse = {}, Extras extras = {})
      : call_(std::move(call)), lse_(std::move(lse)), extras_(std::move(extras)) {}

  bool match(const Tensor& out) const override {
    const Judgement judgement = check(call_, out, lse_, extras_);
    explanation_ = judgement.text;
    return judgement.verdict == Verdict::pass;
  }

  std::string describe() const override { return "is attention, up to rounding\n" + explanation_; }

 private:
  Attention call_;
  std::optional<Tensor> lse_;
  Extras extras_;
  mutable std::string explanation_;  ///< Catch2 asks for the description after the match.
};

}  // namespace attnparity::api

template <>
struct Catch::StringMaker<attnparity::api::Tensor> {
  static std::string convert(const attnparity::api::Tensor& tensor) {
    return "the tensor of shape " + Catch::Detail::stringify(tensor.shape);
  }
};
