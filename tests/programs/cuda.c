// Runs a kernel through the CUDA driver alone, and prints the number of GPUs and the kernel's result.
// The kernel is PTX, so the driver must also load its compiler.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static const char KERNEL[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry answer(.param .u64 result) {\n"
    "  .reg .u64 %address;\n"
    "  ld.param.u64 %address, [result];\n"
    "  st.u32 [%address], 42;\n"
    "  ret;\n"
    "}\n";

static void *driver;

static void *find(const char *name) {
    void *function = driver ? dlsym(driver, name) : NULL;
    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return function;
}

static void check(const char *name, int status) {
    if (status != 0) {
        fprintf(stderr, "%s failed with %d\n", name, status);
        exit(1);
    }
}

// Calls a function of the driver. `types` is the list of its parameters, in parentheses.
#define CALL(name, types, ...) check(#name, ((int(*) types)find(#name))(__VA_ARGS__))

int main(void) {
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    int count, device;
    void *context, *module, *kernel;
    CALL(cuInit, (unsigned), 0);
    CALL(cuDeviceGetCount, (int *), &count);
    CALL(cuDeviceGet, (int *, int), &device, 0);
    CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
    CALL(cuCtxSetCurrent, (void *), context);
    CALL(cuModuleLoadData, (void **, const void *), &module, KERNEL);
    CALL(cuModuleGetFunction, (void **, void *, const char *), &kernel, module, "answer");

    uint64_t address;
    uint32_t result = 0;
    void *arguments[] = {&address};
    CALL(cuMemAlloc_v2, (uint64_t *, size_t), &address, sizeof result);
    CALL(cuLaunchKernel,
         (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **),
         kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL);
    CALL(cuMemcpyDtoH_v2, (void *, uint64_t, size_t), &result, address, sizeof result);
    printf("%d %u\n", count, result);
    return 0;
}
