/* Stands in for libcuda.so.1, with the heap as its device memory, so that the worker's copies are tested without a
 * GPU. FAKE_CUDA_FAILS names a function that is to fail. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int result(const char* function) {
  const char* failing = getenv("FAKE_CUDA_FAILS");
  return failing != NULL && strcmp(failing, function) == 0;
}

static char handle;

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
  *address = malloc(size);
  return *address == NULL;
}

int cuMemFree_v2(void* address) {
  free(address);
  return 0;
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
