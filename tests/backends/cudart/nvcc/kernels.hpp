#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace attnparity::testing {

/// Its members have three alignments.
struct Mixed {
  char small;
  double wide;
  int* target;
};

struct DeviceCode {
  const void* scale;    ///< (const int* from, int* to, int factor), a thread for each element; at most 256 a block.
  const void* follow;   ///< (int** pointer): writes 1 there.
  const void* weights;  ///< __constant__ int[4], which starts as 1, 2, 3, 4.
  const void* total;    ///< __device__ int.
};
DeviceCode device_code();

/// With <<<>>>: writes the sum of all the numbers to mixed.target.
void launch_sum(char first, Mixed mixed, short last);
/// Sets `total` to the sum of `weights`, through 1 KiB of static shared memory.
void launch_total(std::size_t dynamic_shared_bytes);
const void* total_kernel();
/// Doubles a __managed__ variable on the device.
int doubled_as_managed(int value);

}  // namespace attnparity::testing
