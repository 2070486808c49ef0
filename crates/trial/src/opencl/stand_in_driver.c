/* An OpenCL driver for a builder with no card. It shows some of pocl's processor devices as one
   vendor's cards, which have only what their class promises.

   Every OpenCL object starts with a pointer to its driver's table of functions. Our platform, and
   pocl's devices and contexts, get a copy of pocl's table in which a few are ours.
   It includes no header and asks for no symbol version, so any glibc loads it. */
typedef unsigned long size_t;
void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
int mprotect(void *start, size_t size, int rights);
int setenv(const char *name, const char *value, int overwrites);
int snprintf(char *text, size_t size, const char *format, ...);
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
size_t strlen(const char *text);
int strcmp(const char *one, const char *other);
char *strstr(const char *text, const char *part);

/* `stand_in_driver.rs` writes over this. */
struct {
    char vendor[32], pocl[4096], all_devices[256];
    unsigned long first_device, devices, version, has_doubles, memory;
} settings = {"settings go here"};

enum { PLATFORM_INFO = 1, DEVICE_IDS, DEVICE_INFO, CONTEXT, CONTEXT_OF_TYPE, PROGRAM = 26, UNLOAD = 31, FUNCTIONS = 149 };
enum { NOT_FOUND = -1, INVALID_VALUE = -30, NO_PLATFORM = -1001 };
enum { DEFAULT = 1, GPU = 4, MOST_DEVICES = 16 };
typedef struct { void **table; } *Object;
typedef int Info(Object, unsigned, size_t, void *, size_t *);
typedef int DeviceIds(Object, unsigned long, unsigned, Object *, unsigned *);
typedef Object Context(const long *, unsigned, const Object *, void *, void *, int *);
typedef Object Program(Object, unsigned, const char **, const size_t *, int *);

static void **pocl_table, *table[FUNCTIONS], **platform = table;
static Object pocl_platform, all_devices[MOST_DEVICES], *devices;

static int answer(const void *value, size_t size, size_t room, void *to, size_t *written) {
    if (to && room < size) return INVALID_VALUE;
    if (to) memcpy(to, value, size);
    if (written) *written = size;
    return 0;
}
#define TEXT(text) answer(text, strlen(text) + 1, room, to, written)
#define NUMBER(type, number) answer(&(type){number}, sizeof(type), room, to, written)
#define FORMATTED(...) (snprintf(text, sizeof text, __VA_ARGS__), TEXT(text))
#define VERSION FORMATTED("OpenCL %lu.%lu stand-in", settings.version / 100, settings.version % 100)

static int platform_info(Object self, unsigned name, size_t room, void *to, size_t *written) {
    enum { VERSION_TEXT = 0x901, NAME, VENDOR, SUFFIX = 0x920 };
    char text[128];
    switch (name) {
    case VERSION_TEXT: return VERSION;
    case NAME: case VENDOR: return FORMATTED("Stand-in for %s", settings.vendor);
    case SUFFIX: return TEXT(settings.vendor);
    default: return ((Info *)pocl_table[PLATFORM_INFO])(pocl_platform, name, room, to, written);
    }
}

static int device_ids(Object self, unsigned long type, unsigned room, Object *to, unsigned *count) {
    if (count) *count = type & GPU ? settings.devices : type & DEFAULT;
    for (unsigned place = 0; to && place < room && place < settings.devices; place++) to[place] = devices[place];
    return type & (GPU | DEFAULT) ? 0 : NOT_FOUND;
}

static int device_info(Object device, unsigned name, size_t room, void *to, size_t *written) {
    enum { TYPE = 0x1000, MEMORY = 0x101f, NAME = 0x102b, VENDOR, VERSION_TEXT = 0x102f, EXTENSIONS, PLATFORM, DOUBLES };
    Info *pocls = pocl_table[DEVICE_INFO];
    char text[4096] = "", *doubles;
    unsigned place = 0;
    while (place < settings.devices && devices[place] != device) place++;
    switch (name) {
    case TYPE: return NUMBER(unsigned long, GPU);
    case MEMORY: return NUMBER(unsigned long, settings.memory);
    case NAME: return FORMATTED("Stand-in for %s, card %u", settings.vendor, place);
    /* Programs that see a vendor's real name at the start take ways that only its hardware has. */
    case VENDOR: return FORMATTED("Stand-in for %s", settings.vendor);
    case VERSION_TEXT: return VERSION;
    case PLATFORM: return NUMBER(void *, &platform);
    case DOUBLES: return settings.has_doubles ? pocls(device, name, room, to, written) : NUMBER(unsigned long, 0);
    case EXTENSIONS:
        pocls(device, name, sizeof text, text, 0);
        if (!settings.has_doubles && (doubles = strstr(text, "cl_khr_fp64"))) memset(doubles, ' ', strlen("cl_khr_fp64"));
        return TEXT(text);
    default: return pocls(device, name, room, to, written);
    }
}

static Object context(const long *properties, unsigned count, const Object *own, void *notify, void *data, int *error) {
    enum { PLATFORM = 0x1084 };
    long pocls[] = {PLATFORM, (long)pocl_platform, 0};
    Object made = ((Context *)pocl_table[CONTEXT])(pocls, count, own, notify, data, error);
    if (made) made->table = table;
    return made;
}

static Object context_of_type(const long *properties, unsigned long type, void *notify, void *data, int *error) {
    if (type & (GPU | DEFAULT)) return context(properties, settings.devices, devices, notify, data, error);
    if (error) *error = NOT_FOUND;
    return 0;
}

/* pocl compiles doubles whatever a device says of itself. */
static Object program_without_doubles(Object context, unsigned count, const char **texts, const size_t *sizes, int *error) {
#define REFUSED(type) "#define " type " set_double_precision_in_the_recipe\n"
    const char *all_texts[count + 1];
    size_t all_sizes[count + 1];
    all_texts[0] = "#undef cl_khr_fp64\n#undef __opencl_c_fp64\n" REFUSED("double") REFUSED("double2")
        REFUSED("double3") REFUSED("double4") REFUSED("double8") REFUSED("double16") "#line 1\n";
    all_sizes[0] = 0;
    for (unsigned place = 0; place < count; place++) {
        all_texts[place + 1] = texts[place];
        all_sizes[place + 1] = sizes ? sizes[place] : 0;
    }
    return ((Program *)pocl_table[PROGRAM])(context, count + 1, all_texts, all_sizes, error);
}

static int succeed(void) { return 0; }

static int start(void) {
    enum { RTLD_NOW = 2, PAGE = 4096, READ_AND_WRITE = 3 };
    unsigned count = 0;
    setenv("POCL_DEVICES", settings.all_devices, 1);
    void *pocl = dlopen(settings.pocl, RTLD_NOW);
    void *(*named)(const char *) = pocl ? dlsym(pocl, "clGetExtensionFunctionAddress") : 0;
    int (*platforms)(unsigned, Object *, unsigned *) = named ? named("clIcdGetPlatformIDsKHR") : 0;
    if (!platforms || platforms(1, &pocl_platform, 0)) return 0;
    pocl_table = pocl_platform->table;
    ((DeviceIds *)pocl_table[DEVICE_IDS])(pocl_platform, 0xffffffff, MOST_DEVICES, all_devices, &count);
    if (count < settings.first_device + settings.devices) return 0;
    /* Marks in these two places would tell a new loader to pass the table by. */
    mprotect((void *)((long)pocl_table & -PAGE), (long)pocl_table % PAGE + sizeof table, READ_AND_WRITE);
    pocl_table[0] = pocl_table[UNLOAD] = succeed;
    memcpy(table, pocl_table, sizeof table);
    table[PLATFORM_INFO] = platform_info;
    table[DEVICE_IDS] = device_ids;
    table[DEVICE_INFO] = device_info;
    table[CONTEXT] = context;
    table[CONTEXT_OF_TYPE] = context_of_type;
    if (!settings.has_doubles) table[PROGRAM] = program_without_doubles;
    devices = all_devices + settings.first_device;
    for (unsigned place = 0; place < settings.devices; place++) devices[place]->table = table;
    return 1;
}

static int platform_ids(unsigned room, void **to, unsigned *count) {
    if (!devices && !start()) return NO_PLATFORM;
    if (count) *count = 1;
    if (to && room) *to = &platform;
    return 0;
}

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return platform_ids;
    return strcmp(name, "clGetPlatformInfo") ? 0 : platform_info;
}
