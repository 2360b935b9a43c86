#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "framework/call/backend/profile.hpp"
#include "framework/call/dump/layers.hpp"
#include "framework/call/dump/layout.hpp"
#include "framework/call/mask/presets.hpp"
#include "framework/call/problem/problem.hpp"
#include "framework/call/storage/storage.hpp"

namespace attnparity::inline call {

/// What the tensors of a call cannot say about it.
struct CallSettings {
  std::optional<std::string> mask = {};  ///< An expression.
  std::optional<Alignment> causal = {};
  std::optional<Window> window = {};
  std::optional<Alignment> alignment = {};  ///< Of the window, and of a causal mask that has none of its own.
  ScoreTerms terms = {};                    ///< Only the numbers.
  std::optional<std::string> score_mod = {};
  Storage storage = {};  ///< Only what a flag or the metadata says.
  std::optional<double> dropout_p = {};
  std::optional<Layout> layout = {};
  std::optional<Profile> profile = {};        ///< Of every output, whatever the dump says of each.
  std::optional<Layout> out_layout = {};      ///< Of the outputs and dout.
  std::optional<DType> dtype = {};            ///< That the kernel ran in.
  std::optional<std::string> mask_axes = {};  ///< Of the tensor `mask`: some of the letters "bhqk".
  std::optional<double> masked_at = {};       ///< An additive entry at or below it hides its key.
  std::optional<Index> heads = {};            ///< Of q, whose last axis holds them all.
  bool causal_without_alignment = false;      ///< The file says only that the call is causal.
  bool computes_gradients = false;            ///< So dout is read even where no gradient was saved.
  bool swaps_zeros_and_ones = false;  ///< A floating-point `mask` of 0 and 1 is added, and such a `bias` hides keys.
};

/// A point that a file leaves open, at which one of its usual readings was taken.
struct Choice {
  struct Other {
    std::string flags;
    std::function<void(CallSettings&)> apply;
  };
  std::string own_flags;  ///< Those that settle it as it was read.
  std::vector<Other> others = {};
};

/// How one layer was read, where its file could mean two things.
struct Doubts {
  std::vector<std::string> notes = {};  ///< Each says how it was read, and names the flag that settles it.
  std::vector<Choice> choices = {};
};

/// Whether a metadata key is one that we read, such as "scale" or "layers.3.profile.eager".
bool names_a_setting(std::string_view key);

/// Whether a key, or a tensor's name, is one that only format 2 has.
bool names_a_newer_setting(std::string_view key);

/// The value of a member of Storage, from "0.5", "0,3,7", "1,2;3,4" or such lists in brackets. Throws InputError.
Tensor parse_storage(std::string_view name, std::string text);

/// From a tensor of two distances, or a tuple in which one is None. Throws InputError.
std::optional<Window> saved_window(const LayerReader& reader, const std::string& name);

/// Turns the one-element tensors `is_causal` and `causal`, and those of the score's numbers, of a file into settings.
void adopt_scalars(Dump& dump);

/// A floating-point dtype, also as "torch.bfloat16". Throws InputError.
DType parse_float_dtype(std::string_view name);

/// `given`, with each field it leaves unset, but for the profile, taken from the dump. Throws InputError.
CallSettings complete_settings(const CallSettings& given, const LayerReader& reader);

/// The profile of the output with this suffix: the given one, else the dump's, else the default. Throws InputError.
Profile output_profile(const CallSettings& given, const LayerReader& reader, const std::string& output_suffix,
                       const Problem& problem);

}  // namespace attnparity::inline call
