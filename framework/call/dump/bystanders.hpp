#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

// What a name says of a value that is saved beside a call. A name can only close an item whose shape leaves a doubt:
// one that says nothing stays open. The names are without the prefix of the call's own layer, which may be any.

namespace attnparity::inline call {

/// Whether one of `words` stands in `name`, between dots, underscores or digits, in any letter case.
bool has_word(const std::string& name, std::initializer_list<std::string_view> words);

/// Whether it belongs to another step of a model or its training: `mlp.out`, `rope_out`, `scaler.scale`.
bool names_another_step(const std::string& name);

/// Whether it is that, or what a model takes or keeps between steps: `hidden_states`, `input_ids`, `cos`.
bool names_other_data(const std::string& name);

/// Whether it tells one implementation's result from another's: `x_triton`, `hidden_ref`, `with_cache`.
bool names_a_variant(const std::string& name);

/// Whether it says that it is an output, an LSE or a gradient of attention: `out_padded`, `qkv.grad`.
bool names_a_result(const std::string& name);

}  // namespace attnparity::inline call
