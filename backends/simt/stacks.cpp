#include "backends/simt/stacks.hpp"

#include <sys/mman.h>

#include <new>

namespace attnparity::simt {
namespace {

// A CUDA thread has at most 512 KiB of local memory, so a kernel that fits a GPU needs no guard page; those would
// use up the process's mappings on a machine with many cores. The rest is for the executor's own frames, and the odd
// remainder keeps the lanes' frames out of each other's cache sets.
constexpr std::size_t stack_bytes = (512 + 64) * 1024 + 1280;

}  // namespace

Stacks::Stacks(std::size_t count)
    : count_(count),
      memory_(mmap(nullptr, count * stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                   -1, 0)) {
  if (memory_ == MAP_FAILED) throw std::bad_alloc();
  madvise(memory_, count * stack_bytes, MADV_NOHUGEPAGE);
}

Stacks::~Stacks() { munmap(memory_, count_ * stack_bytes); }

Stacks::Loan Stacks::operator[](std::size_t index) const {
  Loan loan;
  loan.stack.size = stack_bytes;
  loan.stack.sp = static_cast<std::byte*>(memory_) + (index + 1) * stack_bytes;
  return loan;
}

}  // namespace attnparity::simt
