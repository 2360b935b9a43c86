// Prints where `auto` runs, and what unusable_gpu() says. A process loads its driver once, so each test needs a new
// one.

#include <cstdio>

#include "backends/cuda/kernel_backends.hpp"

int main() {
  std::puts(attnparity::make_kernel_backend("flash")->device().c_str());
  std::fputs(attnparity::unusable_gpu().value_or("").c_str(), stdout);
}
