#include "framework/call/backend/profile.hpp"

#include "framework/base/core/error.hpp"
#include "framework/base/core/names.hpp"

namespace attnparity::inline call {

const std::vector<ProfileInfo>& builtin_profiles() {
  using Scores = Profile::Scores;
  using Weights = Profile::Weights;
  static const std::vector<ProfileInfo> profiles{
      {{}, "fp32 scores, P rounded to the input type, tensor-core sums (FlashAttention, FlexAttention, cuDNN)"},
      {{.name = "exact", .weights = Weights::fp32, .keys_per_step = 1, .exp_error = 0, .tanh_error = 0},
       "fp32 throughout, summed in any order; only the output is rounded (SDPA math)"},
      {{.name = "prescaled", .scores = Scores::prescaled},
       "fused, and Q x scale x log2(e) is rounded to the input type"},
      {{.name = "eager",
        .scores = Scores::input_type,
        .weights = Weights::normalised_input_type,
        .keys_per_step = 1,
        .exp_error = 0,
        .tanh_error = 0},
       "scores rounded to the input type after each step, P normalised and then rounded (Hugging Face eager)"},
      {{.name = "torch-cpu", .gradient_block_queries = 32, .gradient_block_keys = 512},
       "fused, and gradients are summed in the input type between blocks (PyTorch's flash kernel for CPUs)"},
  };
  return profiles;
}

Profile named_profile(std::string_view name) {
  std::vector<std::string> known;
  for (const ProfileInfo& info : builtin_profiles()) {
    if (info.profile.name == name) return info.profile;
    known.push_back(info.profile.name);
  }
  throw InputError(unknown_name_message("profile", name, known));
}

}  // namespace attnparity::inline call
