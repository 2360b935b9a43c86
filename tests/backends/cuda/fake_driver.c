/* Stands in for a libcuda.so.1 of CUDA 12.4, whose cuInit returns the number in FAKE_CUDA_INIT. */

#include <stdlib.h>

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
int cuInit(unsigned flags) {
  const char* status = getenv("FAKE_CUDA_INIT");
  return status == NULL ? 0 : (int)strtol(status, NULL, 10);
}

int cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}
// NOLINTEND(readability-identifier-naming)
