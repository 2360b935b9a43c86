#include "backends/cudart/fat_binary.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <zstd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/words.hpp"
#include "framework/call/backend/backend.hpp"

// NVIDIA does not document the format. This is what nvcc 12 and 13 write.

namespace attnparity::cudart {
namespace {

constexpr std::uint32_t fat_binary_magic = 0xBA55ED50;
constexpr std::uint16_t ptx_kind = 1;
constexpr std::uint16_t machine_code_kind = 2;
constexpr std::uint64_t lz4_flag = 0x2000;
constexpr std::uint64_t zstd_flag = 0x8000;

struct FileHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t entries_bytes;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t padded_bytes;
  std::uint32_t compressed_bytes;  ///< 0 if it is stored as it is.
  std::uint32_t options_offset_bytes;
  std::uint32_t code_version;
  std::uint32_t architecture;
  std::uint64_t name_place;
  std::uint64_t flags;
  std::uint64_t unused;
  std::uint64_t plain_bytes;
};

struct Entry {
  EntryHeader header;
  std::string_view data;
};

[[noreturn]] void malformed(const std::string& flaw) {
  throw InputError(fmt::format("the library's fat binary is malformed: {}. Build it again", flaw));
}

/// Removes them from the front of `rest`.
std::string_view take(std::string_view& rest, std::uint64_t size_bytes, std::string_view what) {
  if (size_bytes > rest.size()) malformed(fmt::format("{} needs {} bytes, and has {}", what, size_bytes, rest.size()));
  const std::string_view taken = rest.substr(0, size_bytes);
  rest.remove_prefix(size_bytes);
  return taken;
}

template <class Header>
Header peek(std::string_view rest, std::string_view what) {
  Header header;
  take(rest, sizeof header, what).copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

template <class Header>
void skip(std::string_view& rest, const Header& header, std::string_view what) {
  if (header.header_bytes < sizeof header) {
    malformed(fmt::format("{} must have at least {} bytes, got {}", what, sizeof header, header.header_bytes));
  }
  take(rest, header.header_bytes, what);
}

std::vector<Entry> entries_of(std::string_view bytes) {
  const auto file = peek<FileHeader>(bytes, "its header");
  if (file.magic != fat_binary_magic) {
    malformed(fmt::format("it must begin with {:#x}, got {:#x}", fat_binary_magic, file.magic));
  }
  skip(bytes, file, "its header");
  std::vector<Entry> entries;
  for (std::string_view rest = take(bytes, file.entries_bytes, "the list of entries"); !rest.empty();) {
    const auto header = peek<EntryHeader>(rest, "an entry's header");
    skip(rest, header, "an entry's header");
    entries.push_back({header, take(rest, header.padded_bytes, "an entry")});
  }
  return entries;
}

/// It grows with what the data gives, so a false size in the header takes no memory.
std::string from_zstd(std::string_view data, std::size_t most_bytes) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  std::string text;
  std::vector<char> piece(ZSTD_DStreamOutSize());
  ZSTD_inBuffer input{data.data(), data.size(), 0};
  while (text.size() <= most_bytes) {
    ZSTD_outBuffer output{piece.data(), piece.size(), 0};
    const std::size_t status = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(status) != 0) malformed(fmt::format("zstd cannot unpack its PTX: {}", ZSTD_getErrorName(status)));
    text.append(piece.data(), output.pos);
    if (status == 0) break;
    if (input.pos == input.size && output.pos < output.size) malformed("its packed PTX is cut short");
  }
  return text;
}

/// Only nvcc 12 packs so by default, and nearly every system has the library, so the build does not depend on it.
std::string from_lz4(std::string_view data, std::size_t most_bytes) {
  static void* const library = ::dlopen("liblz4.so.1", RTLD_NOW | RTLD_LOCAL);
  void* function = library == nullptr ? nullptr : ::dlsym(library, "LZ4_decompress_safe");
  if (function == nullptr) {
    throw Unsupported("its PTX is packed with LZ4: install liblz4.so.1, or give nvcc the flag --no-compress");
  }
  constexpr std::size_t best_ratio = 255;
  std::string text(std::min(most_bytes, best_ratio * data.size()), '\0');
  const int size = reinterpret_cast<int (*)(const char*, char*, int, int)>(function)(
      data.data(), text.data(), static_cast<int>(data.size()), static_cast<int>(text.size()));
  if (size < 0) malformed("LZ4 cannot unpack its PTX");
  text.resize(size);
  return text;
}

std::string unpacked(Entry entry) {
  const EntryHeader& header = entry.header;
  const std::uint64_t size_bytes = std::max(header.plain_bytes, header.padded_bytes);
  if (size_bytes > most_ptx_bytes) {
    malformed(fmt::format("its PTX may have {} bytes at most, got {}", most_ptx_bytes, size_bytes));
  }
  if (header.compressed_bytes == 0) return std::string(entry.data);
  const std::string_view data = take(entry.data, header.compressed_bytes, "the packed PTX");
  if ((header.flags & (zstd_flag | lz4_flag)) == 0) {
    throw Unsupported("its PTX is packed with neither zstd nor LZ4: give nvcc the flag --no-compress");
  }
  std::string text = ((header.flags & zstd_flag) != 0 ? from_zstd : from_lz4)(data, header.plain_bytes);
  if (text.size() != header.plain_bytes) {
    malformed(fmt::format("its PTX does not unpack to the {} bytes that its header gives", header.plain_bytes));
  }
  return text;
}

[[noreturn]] void refuse_entries(const std::vector<Entry>& entries) {
  std::vector<std::string> names;
  for (const auto& [header, data] : entries) {
    const char* kind = header.kind == ptx_kind ? "PTX for compute" : "machine code for sm";
    if (header.kind == ptx_kind || header.kind == machine_code_kind) {
      names.push_back(fmt::format("{}_{}", kind, header.architecture));
    }
  }
  throw Unsupported(
      fmt::format("host:sm80 runs PTX for compute_80, so give nvcc -gencode arch=compute_80,code=compute_80. "
                  "The library has {}",
                  names.empty() ? "no PTX" : "only " + listed(names)));
}

}  // namespace

Ptx ptx_for_sm80(std::string_view bytes) {
  constexpr std::uint32_t sm80 = 80;
  const std::vector<Entry> entries = entries_of(bytes);
  const Entry* best = nullptr;
  bool has_machine_code = false;
  for (const Entry& entry : entries) {
    const std::uint32_t architecture = entry.header.architecture;
    has_machine_code |= entry.header.kind == machine_code_kind && architecture == sm80;
    if (entry.header.kind != ptx_kind || architecture > sm80) continue;
    if (best == nullptr || architecture > best->header.architecture) best = &entry;
  }
  // A GPU prefers machine code, and older PTX may come from other branches of the source than that did.
  if (best == nullptr || (has_machine_code && best->header.architecture != sm80)) refuse_entries(entries);
  std::string text = unpacked(*best);
  text.resize(std::strlen(text.c_str()));  // Without its padding.
  return {std::move(text), static_cast<int>(best->header.architecture)};
}

}  // namespace attnparity::cudart
