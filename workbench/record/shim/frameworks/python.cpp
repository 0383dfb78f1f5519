// The calling thread's Python frames. They cannot change meanwhile, so we read them without
// Python's lock: its holder may be waiting for the driver.
#include "common.h"

namespace python {

// Offsets in PyThreadState, _PyCFrame, the frame and PyCodeObject. -1 is for a step not needed.
struct Layout {
  int minor, frame, current, code, previous, file, name;
  int header = 0;  // how much longer every object's header is
};
constexpr Layout LAYOUTS[] = {
    {10, 24, -1, 32, 24, 104, 112}, {11, 56, 8, 32, 48, 112, 120}, {12, 56, 0, 0, 8, 112, 120},
    {13, 72, -1, 0, 8, 112, 120},   {14, 72, -1, 0, 8, 112, 120}, {15, 72, -1, 0, 8, 112, 120},
};
constexpr int INSTRUCTION_3_11 = 56, BYTECODE_3_11 = 184, OB_TYPE = 8, TP_HASH = 120;
constexpr int FREE_THREADED_HEADER = 16;
constexpr size_t MOST_FRAMES = 200;

template <class T> static T symbol(const char* name) { return (T)dlsym(RTLD_DEFAULT, name); }
static char* field(char* object, int offset) { return *(char**)(object + offset); }

static std::optional<Layout> find_layout() {
  auto version = symbol<const char* (*)()>("Py_GetVersion");
  for (Layout layout : LAYOUTS) {
    if (!version || layout.minor != atoi(version() + 2)) continue;
    if (strstr(version(), "free-threading")) layout.header = FREE_THREADED_HEADER;
    return layout;
  }
  return {};
}

// PyUnicode_AsUTF8 might allocate, which needs the lock.
std::string text(char* string) {
  static auto length = symbol<ssize_t (*)(void*)>("PyUnicode_GetLength");
  static auto read = symbol<u32 (*)(void*, ssize_t)>("PyUnicode_ReadChar");
  std::string bytes;
  for (ssize_t i = 0, size = length(string); i < size; i++) append_utf8(bytes, read(string, i));
  return bytes;
}

// Python keeps it, so this costs far less than the text.
u64 hash(char* string) {
  static auto of_string =
      (u64(*)(void*))field(symbol<char*>("PyUnicode_Type"), TP_HASH + find_layout()->header);
  return of_string(string);
}

int line(const Frame& at) {
  static int minor = find_layout()->minor;
  static auto of_frame = symbol<int (*)(void*)>(
      minor == 10 ? "PyFrame_GetLineNumber" : "PyUnstable_InterpreterFrame_GetLine");
  static auto of_offset = symbol<int (*)(void*, int)>("PyCode_Addr2Line");
  if (minor != 11) return std::max(0, of_frame(at.frame));
  int offset = field(at.frame, INSTRUCTION_3_11) - (at.code + BYTECODE_3_11);
  return std::max(0, of_offset(at.code, offset));
}

u64 instruction(const Frame& at) {
  static auto offset = symbol<int (*)(void*)>("PyUnstable_InterpreterFrame_GetLasti");
  static int minor = find_layout()->minor;
  return minor == 11 ? u64(field(at.frame, INSTRUCTION_3_11)) : offset ? u64(at.code) + offset(at.frame) : 0;
}

std::vector<Frame> frames() {
  static const auto layout = find_layout();
  static auto running = symbol<int (*)()>("Py_IsInitialized");
  static auto this_thread = symbol<char* (*)()>("PyGILState_GetThisThreadState");
  static auto code_type = symbol<char*>("PyCode_Type");
  static auto compare = symbol<int (*)(void*, const char*)>("PyUnicode_CompareWithASCIIString");
  static std::atomic<char*> entry;  // the code with which 3.12 enters the interpreter
  std::vector<Frame> found;
  char* thread = layout && running() ? this_thread() : nullptr;
  char* frame = thread ? field(thread, layout->frame) : nullptr;
  if (frame && layout->current >= 0) frame = field(frame, layout->current);
  if (frame) found.reserve(64);
  for (; frame && found.size() < MOST_FRAMES; frame = field(frame, layout->previous)) {
    char* code = (char*)(u64(field(frame, layout->code)) & ~7ull);  // 3.14 tags it
    if (!code || field(code + layout->header, OB_TYPE) != code_type) continue;
    char* file = field(code + layout->header, layout->file);
    if (layout->minor == 12 && !entry && !compare(file, "<shim>")) entry = code;
    if (code == entry) continue;
    found.push_back({frame, code, file, field(code + layout->header, layout->name)});
  }
  return found;
}

}  // namespace python
