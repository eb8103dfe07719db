// A stand-in for libcuda and libnvrtc, to run the real CUDA code where there is no GPU.
//
// It aborts on misuse that a driver may let pass: no or the wrong current context, a dead handle,
// a range outside its allocation. Work runs as late as it may, when someone waits or polls for it.
// "Compiled" code is its source, which is built for the host after the test device's shim. Of PTX
// it runs only a twin in CUDA C, on lines that start with `//C `.
//
//   MOCK_CUDA_FOLDER   holds shim.hpp, and takes the built kernels
//   MOCK_CUDA_GPUS     how many there are (1)
//   MOCK_CUDA_VERSION  the driver's (13000)
//   MOCK_CUDA_STRICT   1 also aborts on leaks, on pinned memory that is write-combined or not
//                      portable, and on streams that wait for the default one

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <unistd.h>
#include <vector>

using std::string;

#define API extern "C" __attribute__((visibility("default"))) int
#define DEMAND(condition) ((condition) ? void() : misuse(__func__, #condition))
#define LOCK std::lock_guard<std::mutex> held(mutex)
// Starts a call that needs a current context, and that fails once a kernel has.
#define ENTER LOCK; DEMAND(current && current->retained); if (current->fault) return current->fault
#define FIND(Type, handle) static_cast<Type*>(find(__func__, handle, Type::KIND))

namespace {

enum { OK, INVALID = 1, NO_MEMORY, NO_DEVICE = 100, BAD_PTX = 218, NOT_FOUND = 500, NOT_READY = 600, FAILED = 719 };
const size_t MEMORY = size_t(4) << 30, MAX_PITCH = 1 << 16;
const unsigned MAX_SHARED = 227 << 10;
const char MACHINE_CODE[] = "// sm_90\n", VIRTUAL_CODE[] = "// virtual\n";

struct Context { int retained, fault; size_t used; };
struct Object { Context* owner; char kind; virtual ~Object() {} };
struct Stream : Object {
    static const char KIND = 's';
    std::list<std::function<void()>> work;
    size_t given = 0, done = 0;
};
struct Moment { bool passed, polled; double millis; Stream* stream; size_t place; };
struct Event : Object { static const char KIND = 'e'; bool timed; Moment* last = nullptr; };
struct Module : Object { static const char KIND = 'm'; string source; };
struct Plan { unsigned grid[3], block[3]; unsigned long long blocks, first, stride; void** params; };
struct Function : Object {
    static const char KIND = 'f';
    Module* module;
    const size_t* sizes;
    bool (*run)(const Plan*);
    unsigned shared = 48 << 10;
};
struct Block { size_t size; Context* owner; bool pinned; };
struct Copy2D {
    struct { size_t x, y; int type; char *host, *device; void* array; size_t pitch; } from, to;
    size_t width, height;
};
struct Program { string source, log, cubin, ptx; };

std::mutex mutex;
bool started;
Context contexts[8];
thread_local Context* current;
// Never destroyed, since threads may still call in while the process exits.
auto& objects = *new std::map<void*, Object*>;
auto& blocks = *new std::map<const char*, Block>;

[[noreturn]] void misuse(const char* call, const char* rule) {
    fprintf(stderr, "mock CUDA: %s needs %s\n", call, rule);
    abort();
}

int setting(const char* name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }
int gpus() { return setting("MOCK_CUDA_GPUS", 1); }
bool strict() { return setting("MOCK_CUDA_STRICT", 0); }

Object* find(const char* call, void* handle, char kind) {
    auto found = objects.find(handle);
    if (found == objects.end() || found->second->kind != kind) misuse(call, "a live handle of the right kind");
    if (found->second->owner != current) misuse(call, "the handle's context to be current");
    return found->second;
}

// Objects are never freed, so that a dead handle is never taken for a newer one.
template <class T> T* make(void** handle) {
    T* object = new T;
    object->owner = current, object->kind = T::KIND;
    objects[*handle = object] = object;
    return object;
}

// The block that `at` is in, which must then hold the whole range.
Block* block(const char* at, size_t size) {
    auto found = blocks.upper_bound(at);
    if (found == blocks.begin()) return nullptr;
    --found;
    const char* end = found->first + found->second.size;
    if (at >= end) return nullptr;
    DEMAND(size <= size_t(end - at));
    return &found->second;
}

bool on_device(const char* at, size_t size) {
    Block* found = block(at, size);
    return found && !found->pinned && found->owner == current;
}

void run(Stream* stream, size_t until = -1) {
    for (; stream->done < until && !stream->work.empty(); stream->done++) {
        if (!stream->owner->fault) stream->work.front()();
        stream->work.pop_front();
    }
}

int run_all() {
    for (auto& [handle, object] : objects)
        if (object->kind == Stream::KIND && object->owner == current) run(static_cast<Stream*>(object));
    return current->fault;
}

// Work on the default stream, or on pageable memory, is done at once.
int add(void* handle, bool at_once, std::function<void()> work) {
    if (!handle) return work(), OK;
    Stream* stream = FIND(Stream, handle);
    stream->work.push_back(work), stream->given++;
    if (at_once) run(stream);
    return OK;
}

int copy(void* stream, char* to, const char* from, bool up, size_t width, size_t height = 1,
         size_t to_pitch = 0, size_t from_pitch = 0) {
    size_t to_span = (height - 1) * to_pitch + width, from_span = (height - 1) * from_pitch + width;
    if (!width) return OK;
    DEMAND(up ? on_device(to, to_span) : on_device(from, from_span));
    Block* host = up ? block(from, from_span) : block(to, to_span);
    DEMAND(!host || host->pinned);
    return add(stream, !host, [=] {
        for (size_t row = 0; row < height; row++) memcpy(to + row * to_pitch, from + row * from_pitch, width);
    });
}

int allocate(char** at, size_t size, bool pinned) {
    if (!size) return INVALID;
    if (size > MEMORY - (pinned ? 0 : current->used)) return NO_MEMORY;
    if (posix_memalign((void**)at, 256, size)) return NO_MEMORY;
    memset(*at, 0xA5, size < 1 << 20 ? size : 1 << 20);
    if (!pinned) current->used += size;
    blocks[*at] = {size, current, pinned};
    return OK;
}

int release(char* at, bool pinned) {
    DEMAND(blocks.count(at) && blocks[at].pinned == pinned && (pinned || blocks[at].owner == current));
    if (run_all()) return current->fault;
    if (!pinned) current->used -= blocks[at].size;
    blocks.erase(at), free(at);
    return OK;
}

// Builds `source` into a library, whose path it returns; or returns nothing and fills `log`.
string build(const string& source, string& log) {
    DEMAND(getenv("MOCK_CUDA_FOLDER"));
    string folder = getenv("MOCK_CUDA_FOLDER"), name = std::to_string(std::hash<string>()(source));
    string path = folder + "/" + name + ".so";
    if (!access(path.c_str(), R_OK)) return path;
    string own = name + "-" + std::to_string(gettid());
    FILE* file = fopen((folder + "/" + own + ".cu").c_str(), "w");
    DEMAND(file && fputs(source.c_str(), file) >= 0 && !fclose(file));
    string command = "cd \"$MOCK_CUDA_FOLDER\" && c++ -std=c++17 -w -O1 -shared -fPIC -ffp-contract=off "
        "-fno-strict-aliasing -fvisibility=hidden -DIMBREX_TEST_DEVICE '-D__launch_bounds__(...)=' "
        "-include shim.hpp -xc++ " + own + ".cu -o " + own + " 2>&1 && mv " + own + " " + name + ".so";
    FILE* output = popen(command.c_str(), "r");
    DEMAND(output);
    for (int c; (c = fgetc(output)) != EOF;) log += char(c);
    return pclose(output) ? "" : path;
}

bool starts(const char* text, const char* start) { return !strncmp(text, start, strlen(start)); }

}

API cuGetErrorName(int error, const char** text) {
    *text = error == FAILED ? "CUDA_ERROR_LAUNCH_FAILED" : error == INVALID ? "CUDA_ERROR_INVALID_VALUE"
          : error == BAD_PTX ? "CUDA_ERROR_INVALID_PTX" : nullptr;
    return *text ? OK : INVALID;
}
API cuGetErrorString(int, const char** text) { *text = "the mock says no"; return OK; }
API cuDriverGetVersion(int* version) { *version = setting("MOCK_CUDA_VERSION", 13000); return OK; }
API cuInit(unsigned flags) { LOCK; DEMAND(!flags && gpus() <= 8); return (started = gpus()) ? OK : NO_DEVICE; }
API cuDeviceGetCount(int* count) { DEMAND(started); *count = gpus(); return OK; }
// A device is not its ordinal, so that a mix-up shows.
API cuDeviceGet(int* device, int ordinal) { DEMAND(started && ordinal < gpus()); *device = 100 + ordinal; return OK; }
#define DEVICE DEMAND(started && device >= 100 && device < 100 + gpus())
API cuDeviceGetName(char* name, int room, int device) { DEVICE; snprintf(name, room, "mock driver (not a GPU)"); return OK; }
API cuDeviceTotalMem_v2(size_t* bytes, int device) { DEVICE; *bytes = MEMORY; return OK; }
API cuDeviceGetAttribute(int* value, int attribute, int device) { DEVICE; *value = attribute == 75 ? 9 : 0; return OK; }
API cuDevicePrimaryCtxRetain(Context** context, int device) {
    LOCK; DEVICE;
    (*context = &contexts[device - 100])->retained++;
    return OK;
}
API cuDevicePrimaryCtxRelease_v2(int device) {
    LOCK; DEVICE;
    Context* context = &contexts[device - 100];
    DEMAND(context->retained > 0);
    if (--context->retained || context->fault || !strict()) return OK;
    for (auto& [handle, leaked] : objects) DEMAND(leaked->owner != context);
    for (auto& [at, leaked] : blocks) DEMAND(leaked.owner != context);
    return OK;
}
API cuCtxGetCurrent(Context** context) { *context = current; return OK; }
API cuCtxSetCurrent(Context* context) { LOCK; DEMAND(!context || context->retained); current = context; return OK; }
API cuCtxSynchronize() { ENTER; return run_all(); }
API cuCtxGetStreamPriorityRange(int* least, int* greatest) { ENTER; *least = 0, *greatest = -5; return OK; }

API cuMemAlloc_v2(char** at, size_t size) { ENTER; return allocate(at, size, false); }
API cuMemFree_v2(char* at) { ENTER; return release(at, false); }
API cuMemHostAlloc(char** at, size_t size, unsigned flags) { ENTER; DEMAND(flags == 1 || !strict()); return allocate(at, size, true); }
API cuMemFreeHost(char* at) { ENTER; return release(at, true); }
API cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t size, void* stream) { ENTER; return copy(stream, to, from, true, size); }
API cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t size, void* stream) { ENTER; return copy(stream, to, from, false, size); }
API cuMemcpyHtoD_v2(char* to, const char* from, size_t size) { return cuMemcpyHtoDAsync_v2(to, from, size, nullptr); }
API cuMemcpyDtoH_v2(char* to, const char* from, size_t size) { return cuMemcpyDtoHAsync_v2(to, from, size, nullptr); }
API cuMemcpy2DAsync_v2(const Copy2D* rows, void* stream) {
    ENTER;
    auto &from = rows->from, &to = rows->to;
    DEMAND(from.type == 2 && to.type == 1 && !from.x && !from.y && !to.x && !to.y && rows->height);
    DEMAND(rows->width <= from.pitch && rows->width <= to.pitch);
    if (from.pitch > MAX_PITCH || to.pitch > MAX_PITCH) return INVALID;
    return copy(stream, to.host, from.device, false, rows->width, rows->height, to.pitch, from.pitch);
}
API cuMemsetD8Async(char* at, unsigned char value, size_t size, void* stream) {
    ENTER; DEMAND(on_device(at, size));
    return add(stream, false, [=] { memset(at, value, size); });
}
API cuMemsetD32Async(unsigned* at, unsigned value, size_t count, void* stream) {
    ENTER; DEMAND(on_device((char*)at, 4 * count));
    return add(stream, false, [=] { for (size_t i = 0; i < count; i++) at[i] = value; });
}

API cuStreamCreateWithPriority(void** stream, unsigned flags, int priority) {
    ENTER; DEMAND((flags == 1 || !strict()) && priority >= -5 && priority <= 0);
    return make<Stream>(stream), OK;
}
API cuStreamCreate(void** stream, unsigned flags) { return cuStreamCreateWithPriority(stream, flags, 0); }
API cuStreamSynchronize(void* stream) { ENTER; if (stream) run(FIND(Stream, stream)); return current->fault; }
API cuStreamDestroy_v2(void* stream) { ENTER; run(FIND(Stream, stream)); return objects.erase(stream), OK; }

API cuEventCreate(void** event, unsigned flags) { ENTER; DEMAND(flags < 4); make<Event>(event)->timed = !(flags & 2); return OK; }
API cuEventDestroy_v2(void* event) { ENTER; FIND(Event, event); return objects.erase(event), OK; }
API cuEventRecord(void* event, void* handle) {
    ENTER;
    Stream* stream = handle ? FIND(Stream, handle) : nullptr;
    Moment* moment = FIND(Event, event)->last = new Moment{false, false, 0, stream, stream ? stream->given + 1 : 0};
    return add(handle, false, [=] {
        timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        moment->passed = true, moment->millis = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
    });
}
API cuEventSynchronize(void* event) {
    ENTER;
    Moment* moment = FIND(Event, event)->last;
    if (moment && !moment->passed) run(moment->stream, moment->place);
    return current->fault;
}
API cuEventQuery(void* event) {
    {
        ENTER;
        Moment* moment = FIND(Event, event)->last;
        if (moment && !moment->passed && !moment->polled) return moment->polled = true, NOT_READY;
    }
    return cuEventSynchronize(event);
}
API cuStreamWaitEvent(void*, void* event, unsigned) { return cuEventSynchronize(event); }
API cuEventElapsedTime(float* millis, void* first, void* second) {
    ENTER;
    Event *start = FIND(Event, first), *end = FIND(Event, second);
    DEMAND(start->timed && end->timed && start->last && end->last);
    if (!start->last->passed || !end->last->passed) return NOT_READY;
    return *millis = end->last->millis - start->last->millis, OK;
}

API cuModuleLoadDataEx(void** module, const char* image, unsigned count, int* options, void** values) {
    ENTER;
    string source;
    if (starts(image, MACHINE_CODE) || starts(image, VIRTUAL_CODE)) source = image;
    else for (const char* at = image; (at = strstr(at, "//C ")); at++) source += string(at + 4, strcspn(at + 4, "\n")) + "\n";
    if (!source.empty()) return make<Module>(module)->source = source, OK;
    if (count) {
        DEMAND(count == 2 && options[0] == 5 && options[1] == 6);
        snprintf((char*)values[0], size_t(values[1]), "line 1; fatal: this PTX has no twin that the mock can run");
    }
    return BAD_PTX;
}
API cuModuleLoadData(void** module, const char* image) { return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr); }
API cuModuleUnload(void* handle) {
    ENTER;
    Module* module = FIND(Module, handle);
    for (auto at = objects.begin(); at != objects.end();) {
        auto function = dynamic_cast<Function*>(at->second);
        at = at->second == module || (function && function->module == module) ? objects.erase(at) : ++at;
    }
    return OK;
}
API cuModuleGetFunction(void** handle, void* module, const char* name) {
    string source, log;
    { ENTER; source = FIND(Module, module)->source; }
    if (source.find(name) == string::npos) return NOT_FOUND;
    string path = build(source + "\nIMBREX_TRAMPOLINE(entry, " + name + ")\n", log);
    if (path.empty()) return NOT_FOUND;
    void* library = dlopen(path.c_str(), RTLD_NOW);
    DEMAND(library);
    ENTER;
    Function* function = make<Function>(handle);
    function->module = FIND(Module, module);
    function->sizes = ((const size_t* (*)())dlsym(library, "imbrex_sizes_entry"))();
    function->run = (bool (*)(const Plan*))dlsym(library, "imbrex_run_entry");
    return OK;
}
API cuFuncGetParamInfo(void* function, size_t index, size_t* offset, size_t* size) {
    ENTER;
    const size_t* sizes = FIND(Function, function)->sizes;
    return index < sizes[0] ? (*offset = 0, *size = sizes[index + 1], OK) : INVALID;
}
API cuFuncGetAttribute(int* value, int attribute, void* function) {
    ENTER; DEMAND(attribute == 8);
    return *value = FIND(Function, function)->shared, OK;
}
API cuFuncSetAttribute(void* function, int attribute, int value) {
    ENTER; DEMAND(attribute == 8);
    return unsigned(value) <= MAX_SHARED ? (FIND(Function, function)->shared = value, OK) : INVALID;
}
API cuLaunchKernel(void* handle, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void* stream, char** params, void** extra) {
    ENTER; DEMAND(!extra);
    Function* function = FIND(Function, handle);
    double threads = double(bx) * by * bz;
    if (!gx || !gy || !gz || gx >> 31 || gy >> 16 || gz >> 16) return INVALID;
    if (!threads || threads > 1024 || bz > 64 || shared > function->shared) return INVALID;
    std::vector<std::vector<char>> copies;
    for (size_t i = 0; i < function->sizes[0]; i++) copies.emplace_back(params[i], params[i] + function->sizes[i + 1]);
    return add(stream, false, [=]() mutable {
        std::vector<void*> places;
        for (auto& copy : copies) places.push_back(copy.data());
        Plan plan = {{gx, gy, gz}, {bx, by, bz}, 1ull * gx * gy * gz, 0, 1, places.data()};
        if (!function->run(&plan)) function->owner->fault = FAILED;
    });
}

// No real NVRTC has this version, so what the mock leaves in a cache is never taken for real code.
API nvrtcVersion(int* major, int* minor) { *major = 12, *minor = 99; return OK; }
API nvrtcGetNumSupportedArchs(int* count) { *count = 2; return OK; }
API nvrtcGetSupportedArchs(int* archs) { archs[0] = 80, archs[1] = 90; return OK; }
extern "C" __attribute__((visibility("default"))) const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
API nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) {
    return *program = new Program{source, "", "", ""}, OK;
}
API nvrtcDestroyProgram(Program** program) { delete *program; return OK; }
API nvrtcCompileProgram(Program* program, int count, const char** options) {
    if (build(program->source, program->log).empty()) return 6;
    program->ptx = VIRTUAL_CODE + program->source;
    for (int i = 0; i < count; i++)
        if (!strcmp(options[i], "--gpu-architecture=sm_90")) program->cubin = MACHINE_CODE + program->source;
    return OK;
}
#define PRODUCT(name, field)                                                                        \
    API name##Size(Program* program, size_t* size) { return *size = program->field.size() + 1, OK; } \
    API name(Program* program, char* bytes) { return strcpy(bytes, program->field.c_str()), OK; }
PRODUCT(nvrtcGetProgramLog, log)
PRODUCT(nvrtcGetCUBIN, cubin)
PRODUCT(nvrtcGetPTX, ptx)
