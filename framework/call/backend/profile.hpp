#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace attnparity::inline call {

/// Where a kernel may round; its error budget follows from this. T is the input type, and all else is fp32.
/// The defaults are the profile `fused`.
struct Profile {
  enum class Scores {
    fp32,
    prescaled,  ///< Q x scale x log2(e) is rounded to T.
    /// Rounded to T after each step: q.k; x scale; / softcap; tanh; x softcap; + (bias and ALiBi, summed in fp32).
    input_type,
  };
  enum class Weights {
    fp32,
    input_type,             ///< exp(s - max) is rounded to T for the product with V.
    normalised_input_type,  ///< It is divided by its sum first.
  };

  std::string name = "fused";
  Scores scores = Scores::fp32;
  Weights weights = Weights::input_type;
  /// Keys that enter the running sum with one rounding, for 16-bit inputs. fp32 inputs always allow 1.
  int keys_per_step = 16;
  /// The relative error of exp, for 16-bit inputs.
  double exp_error = 1e-4;
  /// The relative error of softcap's tanh, for 16-bit inputs. The default is what PTX promises for tanh.approx.
  double tanh_error = 0x1p-11;
  /// Split-KV partial outputs are stored in T.
  bool low_precision_partials = false;
  /// fp32 operands of both products are cut or rounded to TF32.
  bool tf32 = false;
  /// If not 0, dK and dV are summed in T between blocks of this many queries, and dQ between blocks of keys.
  int gradient_block_queries = 0;
  int gradient_block_keys = 0;

  bool operator==(const Profile&) const = default;
};

struct ProfileInfo {
  Profile profile;
  std::string description;
};
const std::vector<ProfileInfo>& builtin_profiles();

/// A built-in profile. Throws InputError.
Profile named_profile(std::string_view name);
/// A built-in's name, or the path of a JSON file that changes fields of one. Throws InputError.
Profile load_profile(const std::string& name_or_path);

}  // namespace attnparity::inline call
