/* Stands in for libcuda.so.1, with host memory as its device's, so that the worker's copies are tested without a
 * GPU. FAKE_CUDA_FAILS names a function that is to fail. */

#define _DEFAULT_SOURCE  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int result(const char* function) {
  const char* failing = getenv("FAKE_CUDA_FAILS");
  return failing != NULL && strcmp(failing, function) == 0;
}

static char handle;
static size_t allocated_bytes; /* The worker holds one allocation at a time. */

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
int cuInit(unsigned flags) { return result(__func__); }
int cuCtxSetCurrent(void* context) { return context != &handle; }
int cuCtxSynchronize(void) { return 0; }

int cuGetErrorName(int error, const char** name) {
  *name = "CUDA_ERROR_FAKE";
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetName(char* name, int size, int device) { return snprintf(name, size, "Fake GPU") < 0; }

int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = &handle;
  return 0;
}

int cuStreamCreate(void** stream, unsigned flags) {
  *stream = &handle;
  return 0;
}

int cuMemAlloc_v2(void** address, size_t size) {
  allocated_bytes = size;
  *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *address == MAP_FAILED || result(__func__) ? 2 : 0; /* Out of memory. */
}

int cuMemFree_v2(void* address) { return munmap(address, allocated_bytes); }

int cuMemsetD8_v2(void* address, unsigned char value, size_t size) {
  return value != 0 || madvise(address, size, MADV_DONTNEED) != 0;
}

int cuMemcpyHtoD_v2(void* target, const void* source, size_t size) {
  memcpy(target, source, size);
  return 0;
}

int cuMemcpyDtoH_v2(void* target, const void* source, size_t size) {
  memcpy(target, source, size);
  return result(__func__);
}
// NOLINTEND(readability-identifier-naming)
