// The shim's own threads, and the program's.
#include <filesystem>
#include <fstream>

#include "common.h"

constexpr char OWN_THREAD[] = "workbench";

void start_thread(void (*body)()) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // the program's signals go to its own threads
  std::thread made([body] {
    InShim ours;
    body();
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_setname_np(made.native_handle(), OWN_THREAD);
  made.detach();
}

// The driver's threads have names of its own.
bool has_other_threads() {
  static bool ever;
  std::error_code failed;
  int count = 0;
  if (ever) return true;
  for (auto& task : std::filesystem::directory_iterator("/proc/self/task", failed)) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name != OWN_THREAD && name != "cuda-EvtHandlr" && name.rfind("cuda0", 0) != 0;
  }
  return ever = count != 1;
}
