#include "framework/base/io/mapped_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <system_error>

#include "framework/base/core/error.hpp"

namespace attnparity::inline base {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "little-endian files are viewed in place");

[[noreturn]] void fail(const fs::path& path, std::string_view reason) {
  throw InputError(fmt::format("cannot read {}: {}", path.string(), reason));
}

std::size_t regular_file_size(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail(path, error.message());
  if (fs::is_directory(status)) fail(path, "it is a folder");
  if (!fs::is_regular_file(status)) fail(path, "it is a pipe or device; save it to a regular file first");
  const std::size_t size = fs::file_size(path, error);
  if (error) fail(path, error.message());
  return size;
}

}  // namespace

FileBytes map_file(const fs::path& path) {
  const std::size_t size = regular_file_size(path);
  if (size == 0) return {};
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail(path, std::generic_category().message(errno));
  // Writable because a Tensor is; private, so that a write copies its page.
  void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  const int error = errno;
  ::close(descriptor);
  if (address == MAP_FAILED) fail(path, std::generic_category().message(error));
  return {std::shared_ptr<void>(address, [size](void* mapped) { ::munmap(mapped, size); }),
          {static_cast<const char*>(address), size}};
}

std::size_t little_endian_number(std::string_view bytes) {
  std::uint64_t number = 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

Tensor tensor_at(const FileBytes& bytes, DType dtype, const Dims& shape) {
  const Tensor view(bytes.owner, const_cast<char*>(bytes.view.data()), dtype, shape, row_major_strides(shape));
  const bool aligned = reinterpret_cast<std::uintptr_t>(view.bytes()) % size_bytes(dtype) == 0;
  return aligned ? view : view.clone();
}

}  // namespace attnparity::inline base
