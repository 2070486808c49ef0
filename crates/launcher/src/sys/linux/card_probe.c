/* Writes three 64-bit numbers: the major and minor compute capability of the first card that CUDA
   shows, and its bytes of memory, or 0 if the driver does not say.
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

__attribute__((force_align_arg_pointer)) void _start(void) {
    enum { EXIT_GROUP = 231, RTLD_LAZY = 1 };
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    if (driver || (driver = dlopen("libcuda.so", RTLD_LAZY))) ask(driver);
    system_call(EXIT_GROUP, 0, 0, 0);
}
