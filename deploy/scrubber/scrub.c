// Overwrites the memory of one NVIDIA GPU or MIG instance, for `poolproof agent --clear scrubber`.
//
// It takes all the memory that CUDA will give, writes a random pattern there, overwrites that with
// zeros and frees it. Then it takes the memory again and searches for the pattern. It needs only the
// driver, and is in C because it runs under the driver's root, which has no other runtime.
//
// Build: cc -O2 -o poolproof-scrub scrub.c -ldl

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define MIB ((size_t)1 << 20)
// CUDA hands memory out in pages of this size.
#define SMALLEST_BLOCK (2 * MIB)
#define LARGEST_BLOCK (1024 * MIB)
// With less than this share of the device in hand, something else still holds memory.
#define LEAST_PERCENT 90
#define MAX_BLOCKS 65536
#define OUT_OF_MEMORY 2

// Adds to *found the number of the `words` words at `start` that equal `pattern`.
static const char COUNT[] =
    ".version 6.0\n"
    ".target sm_50\n"
    ".address_size 64\n"
    ".visible .entry count(.param .u64 start, .param .u64 words, .param .u32 pattern, .param .u64 found) {\n"
    "  .reg .pred %done, %same;\n"
    "  .reg .u32 %block, %blocks, %thread, %threads, %first, %wanted, %word;\n"
    "  .reg .u64 %base, %end, %at, %step, %address, %sum, %total;\n"
    "  ld.param.u64 %base, [start];\n"
    "  ld.param.u64 %end, [words];\n"
    "  ld.param.u32 %wanted, [pattern];\n"
    "  ld.param.u64 %total, [found];\n"
    "  mov.u32 %block, %ctaid.x;\n"
    "  mov.u32 %blocks, %nctaid.x;\n"
    "  mov.u32 %thread, %tid.x;\n"
    "  mov.u32 %threads, %ntid.x;\n"
    "  mad.lo.u32 %first, %block, %threads, %thread;\n"
    "  cvt.u64.u32 %at, %first;\n"
    "  mul.wide.u32 %step, %blocks, %threads;\n"
    "  mov.u64 %sum, 0;\n"
    "NEXT:\n"
    "  setp.ge.u64 %done, %at, %end;\n"
    "  @%done bra ADD;\n"
    "  mad.lo.u64 %address, %at, 4, %base;\n"
    "  ld.global.u32 %word, [%address];\n"
    "  setp.eq.u32 %same, %word, %wanted;\n"
    "  @%same add.u64 %sum, %sum, 1;\n"
    "  add.u64 %at, %at, %step;\n"
    "  bra NEXT;\n"
    "ADD:\n"
    "  red.global.add.u64 [%total], %sum;\n"
    "  ret;\n"
    "}\n";

// The functions of the driver's API. Each returns 0 or an error's number.
static struct {
  int (*cuGetErrorName)(int status, const char **name);
  int (*cuInit)(unsigned flags);
  int (*cuDeviceGet)(int *device, int ordinal);
  int (*cuDeviceTotalMem_v2)(size_t *bytes, int device);
  int (*cuDevicePrimaryCtxRetain)(void **context, int device);
  int (*cuCtxSetCurrent)(void *context);
  int (*cuCtxSynchronize)(void);
  int (*cuModuleLoadData)(void **module, const void *image);
  int (*cuModuleGetFunction)(void **function, void *module, const char *name);
  int (*cuMemAlloc_v2)(uint64_t *address, size_t bytes);
  int (*cuMemFree_v2)(uint64_t address);
  int (*cuMemsetD32_v2)(uint64_t address, unsigned word, size_t words);
  int (*cuMemcpyDtoH_v2)(void *host, uint64_t address, size_t bytes);
  int (*cuLaunchKernel)(void *function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, void *stream, void **arguments, void **extra);
} cuda;

struct block {
  uint64_t address;
  size_t size;
};

// The one device that CUDA_VISIBLE_DEVICES shows.
struct device {
  size_t size;
  void *kernel;
  // Where the kernel adds up its matches.
  uint64_t found;
};

static const char *uuid;

#define FAIL(...)                                \
  do {                                           \
    fprintf(stderr, "cannot clear %s: ", uuid);  \
    fprintf(stderr, __VA_ARGS__);                \
    fputc('\n', stderr);                         \
    exit(1);                                     \
  } while (0)
#define LOAD(name) \
  if (!(cuda.name = dlsym(library, #name))) FAIL("NVIDIA's driver has no %s", #name)
#define CALL(name, ...) check(#name, cuda.name(__VA_ARGS__))

static void check(const char *function, int status) {
  const char *name = NULL;
  if (status == 0) return;
  cuda.cuGetErrorName(status, &name);
  FAIL("%s gave %s (%d)", function, name ? name : "an error", status);
}

static void load_driver(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) FAIL("cannot load NVIDIA's driver: %s", dlerror());
  LOAD(cuGetErrorName);
  LOAD(cuInit);
  LOAD(cuDeviceGet);
  LOAD(cuDeviceTotalMem_v2);
  LOAD(cuDevicePrimaryCtxRetain);
  LOAD(cuCtxSetCurrent);
  LOAD(cuCtxSynchronize);
  LOAD(cuModuleLoadData);
  LOAD(cuModuleGetFunction);
  LOAD(cuMemAlloc_v2);
  LOAD(cuMemFree_v2);
  LOAD(cuMemsetD32_v2);
  LOAD(cuMemcpyDtoH_v2);
  LOAD(cuLaunchKernel);
}

static size_t size_of(const struct block *blocks, size_t count) {
  size_t size = 0;
  for (size_t i = 0; i < count; i++) size += blocks[i].size;
  return size;
}

static void fill(const struct block *blocks, size_t count, unsigned word) {
  for (size_t i = 0; i < count; i++) CALL(cuMemsetD32_v2, blocks[i].address, word, blocks[i].size / 4);
  check("cuCtxSynchronize", cuda.cuCtxSynchronize());
}

static uint64_t count_matches(struct device device, const struct block *blocks, size_t count, unsigned word) {
  uint64_t found = 0;
  fill(&(struct block){device.found, sizeof found}, 1, 0);
  for (size_t i = 0; i < count; i++) {
    uint64_t start = blocks[i].address, words = blocks[i].size / 4;
    void *arguments[] = {&start, &words, &word, &device.found};
    CALL(cuLaunchKernel, device.kernel, 1024, 1, 1, 256, 1, 1, 0, NULL, arguments, NULL);
  }
  CALL(cuMemcpyDtoH_v2, &found, device.found, sizeof found);
  return found;
}

static struct device open_device(void) {
  struct device device = {0};
  int handle = 0;
  void *context = NULL, *module = NULL;
  CALL(cuInit, 0);
  CALL(cuDeviceGet, &handle, 0);
  CALL(cuDeviceTotalMem_v2, &device.size, handle);
  CALL(cuDevicePrimaryCtxRetain, &context, handle);
  CALL(cuCtxSetCurrent, context);
  CALL(cuModuleLoadData, &module, COUNT);
  CALL(cuModuleGetFunction, &device.kernel, module, "count");
  CALL(cuMemAlloc_v2, &device.found, sizeof(uint64_t));
  // A kernel's first launch takes memory, of which there will be none left.
  count_matches(device, &(struct block){device.found, 0}, 1, 0);
  return device;
}

// Returns how many blocks it took.
static size_t take_all(struct device device, struct block *blocks) {
  size_t count = 0;
  for (size_t size = LARGEST_BLOCK; size >= SMALLEST_BLOCK && count < MAX_BLOCKS;) {
    int status = cuda.cuMemAlloc_v2(&blocks[count].address, size);
    if (status == OUT_OF_MEMORY) {
      size /= 2;
    } else {
      check("cuMemAlloc_v2", status);
      blocks[count++].size = size;
    }
  }
  if (size_of(blocks, count) < device.size / 100 * LEAST_PERCENT)
    FAIL("only %zu of %zu MiB are free", size_of(blocks, count) / MIB, device.size / MIB);
  return count;
}

int main(int argc, char **argv) {
  static struct block blocks[MAX_BLOCKS];
  unsigned pattern = 0;
  if (argc != 2 || (strncmp(argv[1], "GPU-", 4) && strncmp(argv[1], "MIG-", 4))) {
    fputs("usage: poolproof-scrub UUID, of a GPU or a MIG device as `nvidia-smi -L` prints it\n", stderr);
    return 1;
  }
  uuid = argv[1];
  if (setenv("CUDA_VISIBLE_DEVICES", uuid, 1)) FAIL("out of memory");
  while (pattern == 0)
    if (getrandom(&pattern, sizeof pattern, 0) != sizeof pattern) FAIL("the system gives no random bytes");
  load_driver();
  struct device device = open_device();

  size_t count = take_all(device, blocks);
  fill(blocks, count, pattern);
  // A search that cannot find the pattern now would prove nothing later.
  if (count_matches(device, blocks, count, pattern) != size_of(blocks, count) / 4)
    FAIL("the pattern cannot be read back");
  fill(blocks, count, 0);
  for (size_t i = 0; i < count; i++) CALL(cuMemFree_v2, blocks[i].address);

  count = take_all(device, blocks);
  uint64_t matches = count_matches(device, blocks, count, pattern);
  printf("{\"searched_mib\": %zu, \"matches\": %" PRIu64 "}\n", size_of(blocks, count) / MIB, matches);
  return 0;
}
