#include "framework/base/io/zip.hpp"

#include <fmt/format.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>
#include <vector>

#include "framework/base/core/error.hpp"
#include "framework/base/core/memory.hpp"
#include "framework/base/io/byte_reader.hpp"

namespace attnparity::inline base {
namespace {

constexpr std::string_view entry_magic = "PK\x03\x04";
constexpr std::string_view listing_magic = "PK\x01\x02";
constexpr std::string_view end_magic = "PK\x05\x06";
constexpr std::string_view end64_magic = "PK\x06\x06";
constexpr std::string_view locator64_magic = "PK\x06\x07";
constexpr std::size_t locator64_bytes = 20;
constexpr std::size_t max_end_bytes = 22 + 0xFFFF;  // The record, and the longest comment.
constexpr std::size_t in_zip64_field = 0xFFFFFFFF;
constexpr std::size_t max_entries = 100'000;
// Deflate shrinks zeros, and so masks, a thousandfold. It barely shrinks q, k and v, so a real dump has room to spare.
constexpr double free_expansion_bytes = 64 << 20;
constexpr double max_expansion = 100;

/// A reader just past `magic`, which must lie at `offset`.
ByteReader record_at(std::string_view file, std::size_t offset, std::string_view magic, std::string_view what) {
  ByteReader reader(file, what);
  reader.take(offset);
  if (reader.take(magic.size()) != magic) throw InputError(fmt::format("damaged: {} is not at byte {}", what, offset));
  return reader;
}

struct DirectoryPlace {
  std::size_t entries;
  std::size_t offset;
};

/// The last of several archives gives places within itself, which are those of the first if both are as long.
void require_one_archive(std::size_t claimed, std::size_t found, std::string_view file) {
  if (claimed >= found || file.substr(claimed, found - claimed).find(end_magic) == std::string_view::npos) return;
  throw InputError("it holds several archives, as from saving twice to one open file: give each a file of its own");
}

DirectoryPlace find_directory(std::string_view file) {
  const std::size_t tail = file.size() - std::min(file.size(), max_end_bytes);
  const std::size_t found = file.substr(tail).rfind(end_magic);
  if (found == std::string_view::npos) throw InputError("truncated: this zip archive has no directory at its end");
  const std::size_t end = tail + found;
  ByteReader record = record_at(file, end, end_magic, "the zip end record");
  record.take(6);
  const std::size_t entries = record.number(2);
  const std::size_t directory_bytes = record.number(4);
  const std::size_t offset = record.number(4);
  record.take(record.number(2));
  if (end < locator64_bytes || !file.substr(end - locator64_bytes).starts_with(locator64_magic)) {
    require_one_archive(offset + directory_bytes, end, file);
    return {entries, offset};
  }
  const std::size_t end64 = little_endian_number(file.substr(end - locator64_bytes + 8, 8));
  record = record_at(file, end64, end64_magic, "the zip64 end record");
  require_one_archive(end64 + 12 + record.number(8), end - locator64_bytes, file);
  record.take(20);
  const std::size_t entries64 = record.number(8);
  record.take(8);
  return {entries64, record.number(8)};
}

/// The values that were too large for their own fields, in those fields' order.
ByteReader zip64_values(std::string_view extra) {
  for (ByteReader fields(extra, "a zip entry's extra field"); !fields.rest().empty();) {
    const std::size_t tag = fields.number(2);
    const std::string_view content = fields.take(fields.number(2));
    if (tag == 1) return {content, "a zip64 field"};
  }
  return {"", "a zip64 field"};
}

std::string_view entry_data(std::string_view file, std::size_t offset, std::size_t packed_bytes) {
  ByteReader header = record_at(file, offset, entry_magic, "a zip entry");
  header.take(22);
  const std::size_t name_bytes = header.number(2);
  header.take(name_bytes + header.number(2));
  return header.take(packed_bytes);
}

ZipEntry take_listing(ByteReader& directory, const FileBytes& file) {
  if (directory.take(4) != listing_magic) throw InputError("damaged: the zip directory lacks an entry that it counts");
  const std::string_view fixed = directory.take(42);
  const auto field = [&](std::size_t at, std::size_t bytes) { return little_endian_number(fixed.substr(at, bytes)); };
  const std::string name(directory.take(field(24, 2)));
  const std::string_view extra = directory.take(field(26, 2));
  directory.take(field(28, 2));

  std::size_t size_bytes = field(20, 4);
  std::size_t packed_bytes = field(16, 4);
  std::size_t offset = field(38, 4);
  if (std::max({size_bytes, packed_bytes, offset}) == in_zip64_field) {
    ByteReader large = zip64_values(extra);
    for (std::size_t* value : {&size_bytes, &packed_bytes, &offset}) {
      if (*value == in_zip64_field) *value = large.number(8);
    }
  }
  const std::size_t method = field(6, 2);
  if ((field(4, 2) & 1) != 0) throw InputError(fmt::format("entry '{:.200}' is encrypted", name));
  if (method != 0 && method != Z_DEFLATED) {
    throw InputError(fmt::format("entry '{:.200}' must be stored or deflated, got zip method {}", name, method));
  }
  if (method == 0 && size_bytes != packed_bytes) {
    throw InputError(fmt::format("entry '{:.200}' claims {} bytes, and holds {}", name, size_bytes, packed_bytes));
  }
  return {name,
          {file.owner, entry_data(file.view, offset, packed_bytes)},
          method == Z_DEFLATED,
          size_bytes,
          static_cast<std::uint32_t>(field(12, 4))};
}

void require_disjoint(const ZipArchive& archive) {
  std::vector<const ZipEntry*> entries;
  for (const auto& [name, entry] : archive) entries.push_back(&entry);
  std::ranges::sort(entries, {}, [](const ZipEntry* entry) { return entry->data.view.data(); });
  const auto first = std::ranges::adjacent_find(entries, [](const ZipEntry* a, const ZipEntry* b) {
    return a->data.view.data() + a->data.view.size() > b->data.view.data();
  });
  if (first == entries.end()) return;
  throw InputError(fmt::format("entries '{:.200}' and '{:.200}' overlap", first[0]->name, first[1]->name));
}

void require_bounded_expansion(const ZipArchive& archive, std::size_t file_bytes) {
  double inflated_bytes = 0;
  for (const auto& [name, entry] : archive) inflated_bytes += entry.deflated ? entry.size_bytes : 0;
  if (inflated_bytes > free_expansion_bytes + max_expansion * file_bytes) {
    throw InputError(
        fmt::format("its {} bytes would expand to {:.0f}, and the limit is 64 MiB plus {} times the file's size. If it "
                    "is a real dump, save it without compression",
                    file_bytes, inflated_bytes, max_expansion));
  }
  require_memory("inflating it", inflated_bytes);
}

FileBytes inflated(const ZipEntry& entry) {
  const auto buffer = std::make_shared<Tensor>(Tensor::zeros(DType::u8, {static_cast<Index>(entry.size_bytes)}));
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> closer(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<const Bytef*>(entry.data.view.data());
  stream.next_out = buffer->data<Bytef>();
  int status = Z_OK;
  while (status == Z_OK) {
    constexpr std::size_t step_bytes = std::size_t{1} << 30;  // zlib counts a step in 32 bits.
    stream.avail_in = std::min(entry.data.view.size() - stream.total_in, step_bytes);
    stream.avail_out = std::min(entry.size_bytes - stream.total_out, step_bytes);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status != Z_STREAM_END || stream.total_out != entry.size_bytes) {
    throw InputError(fmt::format("damaged: entry '{:.200}' does not inflate to the {} bytes that it claims", entry.name,
                                 entry.size_bytes));
  }
  return {buffer, {buffer->data<char>(), entry.size_bytes}};
}

}  // namespace

bool looks_like_zip(std::string_view bytes) { return bytes.starts_with(entry_magic) || bytes.starts_with(end_magic); }

ZipArchive read_zip_directory(const FileBytes& bytes) {
  const DirectoryPlace place = find_directory(bytes.view);
  if (place.entries > max_entries) {
    throw InputError(fmt::format("a zip archive may have at most {} entries, got {}", max_entries, place.entries));
  }
  ByteReader directory(bytes.view, "the zip directory");
  directory.take(place.offset);
  ZipArchive archive;
  for (std::size_t i = 0; i < place.entries; ++i) {
    const ZipEntry entry = take_listing(directory, bytes);
    if (entry.name.ends_with('/') || archive.emplace(entry.name, entry).second) continue;
    throw InputError(fmt::format("two entries are named '{:.200}'", entry.name));
  }
  require_disjoint(archive);
  require_bounded_expansion(archive, bytes.view.size());
  return archive;
}

FileBytes extract(const ZipEntry& entry) {
  FileBytes content = entry.deflated ? inflated(entry) : entry.data;
  const auto* first = reinterpret_cast<const Bytef*>(content.view.data());
  // torch.save writes 0 where it is told to compute no checksum.
  if (entry.checksum != 0 && crc32_z(0, first, content.view.size()) != entry.checksum) {
    throw InputError(fmt::format("damaged: entry '{:.200}' does not match its checksum", entry.name));
  }
  return content;
}

}  // namespace attnparity::inline base
