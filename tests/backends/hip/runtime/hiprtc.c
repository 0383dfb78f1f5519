// HIPRTC, by way of g++. What it builds is kept in the folder CACHE, under a hash of the source.
#include "machine.h"

#include <dlfcn.h>
#include <unistd.h>

#include "kernel.h"

enum { INVALID_INPUT = 3, INVALID_OPTION = 5, COMPILATION = 6, MOST_ENTRIES = 8 };

typedef struct {
  char *source, *name, *entries[MOST_ENTRIES], symbols[MOST_ENTRIES][16];
  int count;
  char *log, *code;
  size_t log_size, code_size;
} Program;

int hiprtcVersion(int* major, int* minor) { return *major = 9, *minor = 0, 0; }

int hiprtcCreateProgram(Program** program, char* source, char* name, int headers) {
  REFUSE_UNLESS(source && name && !headers, INVALID_INPUT);
  *program = calloc(1, sizeof(Program));
  return (*program)->source = strdup(source), (*program)->name = strdup(name), 0;
}

int hiprtcDestroyProgram(Program** program) {
  free((*program)->source), free((*program)->log), free((*program)->code), free(*program);
  return 0;
}

int hiprtcAddNameExpression(Program* program, char* entry) {
  REFUSE_UNLESS(program->count < MOST_ENTRIES, INVALID_INPUT);
  sprintf(program->symbols[program->count], "entry_%d", program->count);
  return program->entries[program->count++] = strdup(entry), 0;
}

int hiprtcGetLoweredName(Program* program, char* entry, char** symbol) {
  for (int at = 0; at < program->count; at++)
    if (!strcmp(program->entries[at], entry)) return *symbol = program->symbols[at], 0;
  return INVALID_INPUT;
}

static bool compile(Program* program, const char* unit, const char* library) {
  char *command, *scratch, line[1024];
  asprintf(&scratch, "%s.%d", library, getpid());
  FILE* file = fopen(scratch, "w");
  fputs(unit, file), fclose(file);
  // Linking would take as long as compiling, so the C library is the one that the process has.
  // A misaligned access traps, as on a GPU. Dynamic shared memory is one array under many names.
  asprintf(&command,
           "sed -E 's/extern __shared__([^;]*);/extern\\1 asm(\"dynamic_shared\");/' '%1$s' | "
           "gcc -x c++ - -I'" SOURCES "' -std=c++17 -Og -w -pipe -shared -fPIC -fno-gnu-unique "
           "-nostdlib -fno-threadsafe-statics -fno-asynchronous-unwind-tables "
           "-fvisibility=hidden -fno-exceptions -fno-strict-aliasing -ffp-contract=off "
           "-fsanitize=alignment -fsanitize-undefined-trap-on-error -o '%1$s.so' 2>&1 "
           "&& mv '%1$s.so' '%2$s'", scratch, library);
  FILE *output = popen(command, "r"), *log = open_memstream(&program->log, &program->log_size);
  while (fgets(line, sizeof line, output)) fputs(line, log);
  bool built = !pclose(output);
  return fclose(log), unlink(scratch), free(scratch), free(command), built;
}

static void put_text(FILE* note, const char* text) {
  fprintf(note, "%c%s", 0xA0 | (int)strlen(text), text);
}

static void write_code(Program* program, const Image* image) {
  FILE* code = open_memstream(&program->code, &program->code_size);
  void* library = dlopen(image->library, RTLD_NOW);
  fwrite(image, sizeof *image, 1, code);
  fwrite("\x20\0\0\0AMDGPU\0\0\x81", 13, 1, code);
  put_text(code, "amdhsa.kernels"), fputc(0x90 | program->count, code);
  for (int entry = 0; entry < program->count; entry++) {
    const Kernel* kernel = dlsym(library, program->symbols[entry]);
    fputc(0x82, code), put_text(code, ".name"), put_text(code, program->symbols[entry]);
    put_text(code, ".args"), fprintf(code, "\xDC%c%c", 0, kernel->count);
    for (int at = 0; at < kernel->count; at++) {
      fputc(0x82, code), put_text(code, ".size"), fputc(kernel->parameters[at].size, code);
      put_text(code, ".value_kind"), put_text(code, "by_value");
    }
  }
  dlclose(library), fclose(code);
}

int hiprtcCompileProgram(Program* program, int count, char** options) {
  Image image = {"", ""};
  char* unit;
  size_t size;
  FILE* text = open_memstream(&unit, &size);
  if (strstr(program->source, "__syncthreads")) fputs("#define BARRIERS\n", text);
  fputs("#include \"device.hpp\"\n", text);
  for (char** option = options; option < options + count; option++) {
    char* value = strchrnul(*option, '=');
    if (!strncmp(*option, "-D", 2))
      fprintf(text, "#define %.*s %s\n", (int)(value - *option - 2), *option + 2,
              *value ? value + 1 : "1");
    else if (!sscanf(*option, "--offload-arch=%63s", image.arch))
      REFUSE_UNLESS(strchr("IOfs", (*option)[1]), INVALID_OPTION);
  }
  REFUSE_UNLESS(*image.arch, INVALID_OPTION);
  fprintf(text, "#line 1 \"%s\"\n%s\n#pragma GCC visibility push(default)\n", program->name,
          program->source);
  for (int at = 0; at < program->count; at++)
    fprintf(text, "extern \"C\" const Kernel %s = Entry<%s>::described;\n", program->symbols[at],
            program->entries[at]);
  fclose(text);
  uint64_t hash = 14695981039346656037u;  // FNV-1a
  for (size_t at = 0; at < size; at++) hash = (hash ^ (uint8_t)unit[at]) * 1099511628211u;
  snprintf(image.library, sizeof image.library, CACHE "/%016lx.so", hash);
  bool built = !access(image.library, R_OK) || compile(program, unit, image.library);
  if (built) write_code(program, &image);
  return free(unit), built ? 0 : COMPILATION;
}

int hiprtcGetCodeSize(Program* program, size_t* size) { return *size = program->code_size, 0; }
int hiprtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log_size, 0; }

int hiprtcGetCode(Program* program, char* code) {
  return memcpy(code, program->code, program->code_size), 0;
}

int hiprtcGetProgramLog(Program* program, char* log) {
  return memcpy(log, program->log, program->log_size + 1), 0;
}
