#include "backends/cudart/fat_binary.hpp"

#include <zstd.h>

#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/random.hpp"
#include "framework/call/backend/backend.hpp"
#include "tests/backends/says.hpp"

// What nvcc itself writes is read in nvcc/, and in tests/tools/cli/emulation/.

namespace attnparity::cudart {
namespace {

using testing::says;

template <class Number>
std::string with(std::string bytes, std::size_t offset_bytes, Number value) {
  std::memcpy(&bytes.at(offset_bytes), &value, sizeof value);
  return bytes;
}

constexpr std::uint16_t ptx = 1;
constexpr std::uint16_t machine_code = 2;

std::string entry(std::uint16_t kind, int architecture, std::string data) {
  data.resize((data.size() / 8 + 1) * 8);
  return with(with(with(with(std::string(64, '\0'), 0, kind), 4, 64), 8, data.size()), 28, architecture) + data;
}

std::string packed_entry(const std::string& text) {
  std::string data(ZSTD_compressBound(text.size()), '\0');
  data.resize(ZSTD_compress(data.data(), data.size(), text.data(), text.size(), 3));
  return with(with(with(entry(ptx, 80, data), 16, static_cast<int>(data.size())), 40, 0x8000), 56, text.size());
}

std::string fat_binary(const std::string& entries) {
  return with(with(with(std::string(16, '\0'), 0, 0xBA55ED50), 6, std::uint16_t{16}), 8, entries.size()) + entries;
}

TEST_CASE("the newest PTX that an A100 runs is chosen") {
  const std::string old = entry(ptx, 70, "70") + entry(ptx, 75, "75") + entry(ptx, 86, "86");
  CHECK(ptx_for_sm80(fat_binary(old + entry(machine_code, 80, "elf") + entry(ptx, 80, "80") + old)).text == "80");
  const Ptx chosen = ptx_for_sm80(fat_binary(old) + "what follows in the file");
  CHECK((chosen.text == "75" && chosen.architecture == 75));
}

TEST_CASE("a fat binary without the PTX of what an A100 runs is refused with the flag to add") {
  const auto flag = says("-gencode arch=compute_80,code=compute_80");
  CHECK_THROWS_MATCHES(ptx_for_sm80(fat_binary("")), Unsupported, flag);
  const std::string sm80 = entry(machine_code, 80, "elf");
  CHECK_THROWS_MATCHES(ptx_for_sm80(fat_binary(sm80 + entry(ptx, 75, "other branches"))), Unsupported, flag);
  CHECK_THROWS_MATCHES(ptx_for_sm80(fat_binary(sm80 + entry(ptx, 90, "90"))), Unsupported,
                       says("only machine code for sm_80 and PTX for compute_90"));
}

TEST_CASE("packed PTX of several pieces is unpacked") {
  std::string text;
  for (int line = 0; text.size() < 500000; ++line) text += std::to_string(line) + '\n';
  CHECK((ptx_for_sm80(fat_binary(packed_entry(text))).text == text));
}

TEST_CASE("a malformed fat binary is named with its flaw") {
  const std::string good = fat_binary(packed_entry("some PTX"));
  const auto refuses = [](const std::string& bytes, const std::string& flaw) {
    CHECK_THROWS_MATCHES(ptx_for_sm80(bytes), InputError, says(flaw));
  };
  refuses("", "its header needs 16 bytes, and has 0");
  refuses(with(good, 0, 7), "must begin with 0xba55ed50, got 0x7");
  refuses(with(good, 8, SIZE_MAX), "the list of entries needs");
  refuses(with(good, 16 + 4, 0), "at least 64 bytes, got 0");
  refuses(with(good, 16 + 8, SIZE_MAX), "an entry needs");
  refuses(with(good, 16 + 16, 1000), "the packed PTX needs 1000 bytes");
  refuses(with(good, 16 + 16, 9), "cut short");
  refuses(with(good, 16 + 56, most_ptx_bytes + 1), "bytes at most");
  refuses(with(good, 16 + 56, 7), "does not unpack to the 7 bytes");
  refuses(with(good, 16 + 64, 0), "zstd cannot unpack");
  CHECK_THROWS_MATCHES(ptx_for_sm80(with(good, 16 + 40, 0)), Unsupported, says("--no-compress"));
}

TEST_CASE("no change to a fat binary harms the process") {
  const std::string good = fat_binary(entry(ptx, 75, "older") + packed_entry("some PTX, some PTX, some PTX"));
  int read = 0;
  int refused = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const Random random(trial);
    // A vector has no spare bytes, so ASan sees a read past its end.
    std::vector bytes(good.begin(), good.end() - (trial % 8 == 0 ? random.below(0, std::ssize(good)) : 0));
    for (int change = 1; change <= 1 + trial % 4; ++change) {
      bytes[random.below(2 * change, std::ssize(bytes))] = static_cast<char>(random.bits(2 * change + 1));
    }
    try {
      ptx_for_sm80({bytes.data(), bytes.size()});
      ++read;
    } catch (const InputError&) {
      ++refused;
    } catch (const Unsupported&) {
      ++refused;
    }
  }
  CHECK((read > 1000 && refused > 1000));
}

}  // namespace
}  // namespace attnparity::cudart
