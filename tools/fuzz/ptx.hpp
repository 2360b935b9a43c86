#pragma once

// What the PTX fuzzer shares with its short run among the tests.

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <string>
#include <vector>

#include "backends/ptx/machine.hpp"
#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"

namespace attnparity::fuzz {

enum class Outcome { malformed, unsupported, fault, finished };

/// Two blocks of one and a half warps. Every word of the parameters points to a small tensor.
inline void launch_briefly(const ptx::Module& module, const std::string& kernel) {
  std::vector<std::byte> tensor(4096, std::byte{1});
  ptx::Memory memory;
  const ptx::Address address = memory.add({"the tensor", tensor});
  std::vector<std::byte> parameters(module.signature(kernel).parameter_bytes);
  for (std::size_t offset = 0; offset + sizeof address <= parameters.size(); offset += sizeof address) {
    std::memcpy(&parameters[offset], &address, sizeof address);
  }
  module.launch(kernel, {.blocks = {2}, .threads = {48}, .shared_bytes = 256}, parameters, memory,
                {.most_instructions = 2000});
}

/// Any other exception, like a crash, is a bug of the machine.
inline Outcome run_ptx(const std::string& text) {
  try {
    const ptx::Module module(text);
    for (const std::string& kernel : module.kernels()) launch_briefly(module, kernel);
    return Outcome::finished;
  } catch (const InputError&) {
    return Outcome::malformed;
  } catch (const Unsupported&) {
    return Outcome::unsupported;
  } catch (const ptx::KernelFault&) {
    return Outcome::fault;
  }
}

/// Words, with their leading dot or percent sign, and single other characters.
inline std::vector<std::string> tokens_of(const std::string& text) {
  std::vector<std::string> tokens;
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  char before = ' ';
  for (const char c : text) {
    if (!is_letter(c) || !(is_letter(before) || before == '.' || before == '%')) tokens.emplace_back();
    tokens.back() += before = c;
  }
  return tokens;
}

/// Changes one token, mostly to another of its sort. A change of bytes would seldom get past the parser.
inline std::string with_other_token(const std::string& text, const Random& random) {
  constexpr std::array limits{"0",
                              "1",
                              "-1",
                              "31",
                              "32",
                              "64",
                              "255",
                              "65536",
                              "2147483647",
                              "-2147483648",
                              "4294967295",
                              "9223372036854775807",
                              "0x8000000000000000",
                              "18446744073709551615"};
  std::vector<std::string> tokens = tokens_of(text);
  if (tokens.empty()) return text;
  Index draw = 0;
  const auto any = [&]() -> std::string& { return tokens[random.below(draw++, std::ssize(tokens))]; };
  const auto sort_of = [](const std::string& token) {
    return std::isalpha(static_cast<unsigned char>(token[0])) != 0 ? 'a' : token[0];
  };
  std::string* token = &any();
  while (*token == " " && draw < 8) token = &any();
  std::string other = any();
  while (sort_of(other) != sort_of(*token) && draw < 200) other = any();
  if (std::isdigit(static_cast<unsigned char>(token->front())) != 0)
    other = limits[random.below(draw++, limits.size())];
  const std::array choices{std::string(), any(), *token + other, other, other, other, other, other};
  *token = choices[random.below(draw++, choices.size())];
  std::string changed;
  for (const std::string& one : tokens) changed += one;
  return changed;
}

}  // namespace attnparity::fuzz
