// MessagePack over a socket. A message is sent at once, so that a crash loses nothing.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "common.h"

constexpr auto TIME_GRAIN = 500us;

static std::atomic<int> socket_to_checker = -1;
static bool calls_only;

static std::optional<u64> rank() {
  for (auto name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const char* value = getenv(name);
    if (value && *value && !value[strspn(value, "0123456789")]) return strtoull(value, nullptr, 10);
  }
  return {};
}

bool Message::connect() {
  const char* path = getenv("WORKBENCH_RECORD_SOCKET");
  if (!path) return false;
  sockaddr_un address = {AF_UNIX, {}};
  strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  int low = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (::connect(low, (sockaddr*)&address, sizeof address) == 0) {
    socket_to_checker = fcntl(low, F_DUPFD_CLOEXEC, 200);  // away from numbers that programs pick
  }
  close(low);
  calls_only = !getenv("WORKBENCH_RECORD_PATCHES");
  Message().note("start process", u64(getpid()), rank(), true, calls_only, blocks::listener().padding).send();
  if (connected()) atexit(flush);
  return connected();
}

void Message::disconnect() { close(socket_to_checker.exchange(-1)); }
bool Message::connected() { return socket_to_checker >= 0; }

void Message::send() {
  if (count) queue(0);
}

void Message::send_with_next() {
  if (count) queue(4096);
}

// Its thread's ranges are no longer known, so it has no thread.
void Message::send_late(Timer::time_point happened) {
  Message whole;
  whole.note("caller", u64(0), nanoseconds(happened), nanoseconds(Timer::now() - happened));
  whole.body += body, whole.count += count;
  whole.send_with_next();
}

std::string Message::ask() {
  static auto& lock = *new std::mutex;
  std::lock_guard held(lock);
  send();
  std::string answer;
  for (char next;;) {
    ssize_t count = recv(socket_to_checker, &next, 1, 0);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return "";
    if (!next) return answer;
    answer += next;
  }
}

void Message::flush() {
  Message empty;
  empty.of_call = true;  // its time shows that the process was still there
  if (!forked) empty.queue(0);
}

void Message::queue(size_t most_unsent) {
  static thread_local u64 thread = syscall(SYS_gettid);
  static auto& lock = *new std::mutex;
  static auto& bytes = *new std::string;
  static struct { u64 thread; std::optional<u64> device; Timer::time_point time; } latest;  // caller
  if (of_call && count) deferred::send();
  auto ranges = of_call ? nvtx::news() : std::nullopt;
  Message whole;
  std::lock_guard held(lock);
  auto now = Timer::now();
  auto [since, device] = calling.value_or(Calling{now, {}});
  // With --calls-only, the recorder would otherwise spend much of its time on callers.
  bool repeats = calls_only && most_unsent && !ranges && latest.thread == thread &&
                 (!device || device == latest.device) && now - latest.time < TIME_GRAIN;
  whole.header(0xdd, count + (of_call && !repeats) + bool(ranges));
  if (of_call && !repeats) {
    whole.note("caller", thread, nanoseconds(since), nanoseconds(now - since), device);
    latest = {thread, device, now};
  } else if (!of_call) {
    latest = {};  // a late event brings its own
  }
  if (ranges) whole.note("nvtx", *ranges);
  u32 size = whole.body.size() + body.size();
  bytes.append((char*)&size, sizeof size).append(whole.body).append(body);
  *this = {};
  if (bytes.size() <= most_unsent) return;
  for (size_t sent = 0; sent < bytes.size() && connected();) {
    ssize_t more = ::send(socket_to_checker, &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL);
    if (more >= 0) sent += more;
    else if (errno != EINTR) socket_to_checker = -1;
  }
  bytes.clear();
}

void append_utf8(std::string& bytes, u32 c) {
  bool raw = c < 0x80 || (c >= 0xdc80 && c <= 0xdcff);  // the latter was a byte of a file name
  int more = raw ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
  bytes += char(raw ? c : 0xff80 >> more | c >> 6 * more);
  while (more--) bytes += char(0x80 | (c >> 6 * more & 0x3f));
}

// The short forms matter, since a kernel's accesses go into the file as they are.
void Message::header(unsigned char type, u32 size) {
  if (type == 0xdd && size < 16) return body.push_back(0x90 | size);
  if (type == 0xdb && size < 32) return body.push_back(0xa0 | size);
  size = __builtin_bswap32(size);
  body.append(1, type).append((char*)&size, sizeof size);
}

void Message::put(u64 number) {
  if (number < 128) return body.push_back(number);
  int log = number >> 32 ? 3 : number >> 16 ? 2 : 1, size = 1 << log;
  number = __builtin_bswap64(number);
  body.append(1, 0xcc + log).append((char*)&number + sizeof number - size, size);
}

void Message::put(std::string_view word) {
  header(0xdb, word.size());
  body += word;
}

void Message::put(const Edge& edge) {
  header(0xdd, 3);
  put(edge.from), put(edge.to), put(edge.port);
}

void Message::put(const std::string& bytes) {
  header(0xc6, bytes.size());
  body += bytes;
}

void Message::put(const Group& group) {
  header(0xdd, 4);
  for (u64 field : {group.start, group.size, group.rows, group.pitch}) put(field);
}

void Message::put(const Access& access) {
  static const std::pair<Kind, const char*> words[] = {{READ, "read"},
                                                       {WRITE, "write"},
                                                       {ATOMIC, "atomic"},
                                                       {ATOMIC_LOAD, "atomic load"},
                                                       {ATOMIC_STORE, "atomic store"},
                                                       {SYSTEM_ATOMIC, "system atomic"},
                                                       {BLOCK_ATOMIC, "block atomic"},
                                                       {REDUCTION, "reduction"},
                                                       {MAY_READ, "may read"},
                                                       {MAY_WRITE, "may write"},
                                                       {CONSTANT, "constant"}};
  Groups groups;
  if (access.groups.empty())
    for (Run run : access.runs) append(groups, run);
  header(0xdd, access.unit ? 5 : 3);
  for (auto [kind, word] : words)
    if (kind == access.kind) put(word);
  put(access.groups.empty() ? groups : access.groups);
  put(access.stack);
  if (access.unit) put(access.unit), put(access.bitmap);
}
