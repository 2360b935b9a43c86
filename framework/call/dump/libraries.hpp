#pragma once

#include <optional>
#include <string>

#include "framework/call/dump/settings.hpp"

// What it means that a call was saved with a kernel library's keywords. tools/python/attnparity/conventions has the
// same rules for a function's arguments.

namespace attnparity::inline call {

// As LayerReader::first_of() takes them.
inline constexpr std::string_view page_table_names = "block_table block_tables page_table";
inline constexpr std::string_view last_page_names = "paged_kv_last_page_len kv_last_page_len last_page_len";

/// `flash_attn` stands also for PyTorch's varlen_attn and vLLM's kernels, which have its rules.
enum class Library { none, flash_attn, flashinfer };

/// Only a keyword that no one else uses shows it.
Library library_of(const LayerReader& reader);

/// Adds the library's diagonal and window, where neither the user nor the file names one.
void add_library_settings(const LayerReader& reader, const CallSettings& given, CallSettings& settings);

/// Whether its dense tensors are taken to be bshd.
bool has_library_layout(const LayerReader& reader);

/// The tensor `name`, which is k or v, with FlashInfer's HND turned into NHD.
NamedTensor with_tokens_before_heads(const LayerReader& reader, const std::string& name);

}  // namespace attnparity::inline call
