/* With no argument, writes three 64-bit numbers: the major and minor compute capability of the
   first card that CUDA shows, and its bytes of memory, or 0 if the driver does not say.
   With one, writes a record for each of OpenCL's GPUs, as `run/opencl/listing.rs` reads them.
   A static program cannot load the driver, so the launcher carries this one. It is linked with no
   C library and asks for no symbol version, so any glibc runs it. */
void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);

static long system_call(long number, long first, long second, long third) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

static void ask(void *driver) {
    enum { WRITE = 1, MAJOR = 75, MINOR = 76 };
    int (*start)(unsigned) = dlsym(driver, "cuInit");
    int (*find)(int *, int) = dlsym(driver, "cuDeviceGet");
    int (*attribute)(int *, int, int) = dlsym(driver, "cuDeviceGetAttribute");
    int (*total_memory)(unsigned long *, int) = dlsym(driver, "cuDeviceTotalMem_v2");
    int card, major, minor;
    if (start && find && attribute && !start(0) && !find(&card, 0) && !attribute(&major, MAJOR, card) &&
        !attribute(&minor, MINOR, card)) {
        unsigned long answer[3] = {major, minor, 0};
        if (total_memory && total_memory(&answer[2], card)) answer[2] = 0;
        system_call(WRITE, 1, (long)answer, sizeof answer);
    }
}

static void list(void *loader) {
    enum { WRITE = 1, MOST = 64, GPU = 4, PLATFORM_NAME = 0x902, MEMORY = 0x101f, DOUBLES = 0x1032, FIRST_TEXT = 0x102b };
    typedef int Info(void *, unsigned, unsigned long, void *, void *);
    int (*platforms_of)(unsigned, void **, unsigned *) = dlsym(loader, "clGetPlatformIDs");
    int (*devices_of)(void *, unsigned long, unsigned, void **, unsigned *) = dlsym(loader, "clGetDeviceIDs");
    Info *platform_info = dlsym(loader, "clGetPlatformInfo"), *device_info = dlsym(loader, "clGetDeviceInfo");
    static struct {
        unsigned long mark, platforms, platform, gpu, device, memory, doubles;
        char platform_name[256], texts[5][256];
    } records[MOST], *record;
    void *platforms[MOST], *gpus[MOST], *devices[MOST];
    unsigned platform_count, gpu_count, device_count, written = 0;
    if (!platforms_of || !devices_of || !platform_info || !device_info) return;
    if (platforms_of(MOST, platforms, &platform_count)) return;
    for (unsigned platform = 0; platform < platform_count && platform < MOST; platform++) {
        if (devices_of(platforms[platform], GPU, MOST, gpus, &gpu_count)) continue;
        if (devices_of(platforms[platform], 0xffffffff, MOST, devices, &device_count)) continue;
        for (unsigned gpu = 0; gpu < gpu_count && written < MOST; gpu++) {
            record = &records[written++];
            record->mark = 0x0a6c636e65706f00; /* "\0opencl\n" */
            record->platforms = platform_count;
            record->platform = platform;
            record->gpu = record->device = gpu;
            for (unsigned device = 0; device < device_count && device < MOST; device++)
                if (devices[device] == gpus[gpu]) record->device = device;
            device_info(gpus[gpu], MEMORY, 8, &record->memory, 0);
            device_info(gpus[gpu], DOUBLES, 8, &record->doubles, 0);
            platform_info(platforms[platform], PLATFORM_NAME, 256, record->platform_name, 0);
            for (unsigned text = 0; text < 5; text++) device_info(gpus[gpu], FIRST_TEXT + text, 256, record->texts[text], 0);
            system_call(WRITE, 1, (long)record, sizeof *record);
        }
    }
}

__attribute__((used)) static void run(long words) {
    enum { EXIT_GROUP = 231, RTLD_LAZY = 1 };
    int is_for_cuda = words == 1;
    void *library = dlopen(is_for_cuda ? "libcuda.so.1" : "libOpenCL.so.1", RTLD_LAZY);
    if (library || (library = dlopen(is_for_cuda ? "libcuda.so" : "libOpenCL.so", RTLD_LAZY))) (is_for_cuda ? ask : list)(library);
    system_call(EXIT_GROUP, 0, 0, 0);
}

/* The count of the command's words lies on top of the stack. */
__asm__(".text\n.globl _start\n_start: mov (%rsp), %rdi\n and $-16, %rsp\n call run");
