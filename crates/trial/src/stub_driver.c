/* Just enough of the CUDA driver's interface for a BOINC client to find one card.
   MAJOR, MINOR, CUDA_VERSION and MEMORY_MIB are given when it is compiled. It computes nothing. */
#include <stddef.h>

#define MEMORY ((size_t)card.memory_mib << 20)

/* In one place, where they can be rewritten in the finished library. */
static volatile struct { int major, minor, cuda_version, memory_mib; } card = {MAJOR, MINOR, CUDA_VERSION, MEMORY_MIB};

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = card.cuda_version; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceTotalMem(size_t *bytes, int device) { *bytes = MEMORY; return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return cuDeviceTotalMem(bytes, device); }
int cuMemGetInfo(size_t *free, size_t *total) { *free = *total = MEMORY; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { return cuMemGetInfo(free, total); }
int cuCtxCreate(void **context, unsigned flags, int device) { return 0; }
int cuCtxDestroy(void *context) { return 0; }
int cuMemAlloc(void *pointer, size_t bytes) { return 0; }
int cuMemFree(void *pointer) { return 0; }

int cuDeviceGetName(char *name, int size, int device) {
    for (const char *letter = "Stub card"; *letter && size > 1; size--) *name++ = *letter++;
    *name = 0;
    return 0;
}

int cuDeviceComputeCapability(int *major, int *minor, int device) {
    *major = card.major;
    *minor = card.minor;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
    case 13: *value = 1500000; break; /* The clock, in kHz. */
    case 16: *value = 40; break;      /* Multiprocessors. */
    case 75: *value = card.major; break;
    case 76: *value = card.minor; break;
    default: *value = 1;
    }
    return 0;
}
