// Stands in for the part of NVIDIA's driver that the scrubber calls, with a GPU of 64 MiB that never
// clears anything by itself. FAULT=stuck keeps one word from being zeroed; FAULT=busy withholds half.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static uint32_t memory[(64 << 20) / 4];
static uint64_t counter;
static size_t taken;

static int has_fault(const char *name) {
  return getenv("FAULT") && !strcmp(getenv("FAULT"), name);
}

int cuGetErrorName(void) { return 1; }
int cuInit(void) { return 0; }
int cuDeviceGet(void) { return 0; }
int cuDevicePrimaryCtxRetain(void) { return 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuCtxSynchronize(void) { return 0; }
int cuModuleLoadData(void) { return 0; }
int cuModuleGetFunction(void) { return 0; }
int cuDeviceTotalMem_v2(size_t *size) { return *size = sizeof memory, 0; }
int cuMemFree_v2(void) { return taken = 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }

int cuMemAlloc_v2(void **address, size_t size) {
  if (size == sizeof counter) return *address = &counter, 0;
  if (taken + size > sizeof memory >> has_fault("busy")) return 2;
  *address = (char *)memory + taken;
  taken += size;
  return 0;
}

int cuMemsetD32_v2(uint32_t *words, uint32_t word, size_t count) {
  size_t first = words == memory && word == 0 && has_fault("stuck");
  for (size_t at = first; at < count; at++) words[at] = word;
  return 0;
}

int cuLaunchKernel(void *kernel, int x, int y, int z, int threads_x, int threads_y, int threads_z,
                   int shared, void *stream, void **arguments) {
  uint32_t *words = *(uint32_t **)arguments[0], pattern = *(uint32_t *)arguments[2];
  for (uint64_t at = 0; at < *(uint64_t *)arguments[1]; at++) counter += words[at] == pattern;
  return 0;
}
