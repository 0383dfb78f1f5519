// HIP: modules and launches.
#include "machine.h"

#include <dlfcn.h>

#include "kernel.h"

typedef struct { void* library; int device, running; } Module;
typedef struct { Module* module; const Kernel* kernel; } Function;
typedef struct { Function function; Launch launch; } Job;

int hipModuleLoadData(Module** module, const Image* image) {
  NEED(!strcmp(image->arch, ARCH));
  void* library = dlopen(image->library, RTLD_NOW);
  NEED(library);
  *module = malloc(sizeof(Module));
  return **module = (Module){library, current, 0}, 0;
}

int hipModuleGetFunction(Function** function, Module* module, const char* name) {
  const Kernel* kernel = module->library ? dlsym(module->library, name) : NULL;
  NEED(kernel);
  *function = malloc(sizeof(Function));
  return **function = (Function){module, kernel}, 0;
}

int hipModuleUnload(Module* module) {
  NEED(module->library && !module->running);
  return dlclose(module->library), module->library = NULL, 0;
}

static void replay(void* data) {
  Job* job = data;
  job->function.kernel->run(&job->launch);
}

static void run(void* data) { replay(data), ((Job*)data)->function.module->running--; }

int hipModuleLaunchKernel(Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                          unsigned by, unsigned bz, unsigned shared, void* stream,
                          void** arguments, void** extra) {
  NEED(function->module->library && function->module->device == current);
  NEED(on_current_device(stream) && arguments && !extra);
  NEED(gx && gy && gz && bx && by && bz && bx * by * bz <= 1024 && shared <= 64 << 10);
  NEED((uint64_t)gx * bx <= UINT32_MAX);
  Job job = {*function, {{gx, gy, gz}, {bx, by, bz}, {{0}}}};
  for (int at = 0; at < function->kernel->count; at++) {
    Parameter parameter = function->kernel->parameters[at];
    NEED(arguments[at] && parameter.size <= SLOT);
    memcpy(job.launch.arguments[at], arguments[at], parameter.size);
    char* pointer = parameter.points_at ? *(char**)arguments[at] : NULL;
    NEED(!pointer || (uintptr_t)pointer % parameter.points_at == 0);
    NEED(!pointer || capture_of(stream) || reaches(current, pointer, 1, READ));
  }
  if (capture_of(stream)) return enqueue(stream, replay, &job, sizeof job), 0;
  return function->module->running++, enqueue(stream, run, &job, sizeof job), 0;
}
