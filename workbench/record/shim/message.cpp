// MessagePack over a socket. A message is sent at once, so that a crash loses nothing.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "shim.h"

static std::atomic<int> socket_to_checker = -1;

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
  return connected();
}

void Message::disconnect() { close(socket_to_checker.exchange(-1)); }
bool Message::connected() { return socket_to_checker >= 0; }

void Message::send() {
  if (count) queue(0);
}

void Message::send_with_next() {
  static std::once_flag once;
  std::call_once(once, [] { atexit(flush); });
  queue(4096);
}

void Message::flush() {
  if (!forked) Message().queue(0);
}

void Message::queue(size_t most_unsent) {
  Message whole;
  whole.header(0xdd, count);
  u32 size = whole.body.size() + body.size();
  static auto& lock = *new std::mutex;
  static auto& bytes = *new std::string;
  std::lock_guard held(lock);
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

void Message::header(unsigned char type, u32 size) {
  size = __builtin_bswap32(size);
  body.append(1, type).append((char*)&size, sizeof size);
}

void Message::put(u64 number) {
  number = __builtin_bswap64(number);
  body.append(1, '\xcf').append((char*)&number, sizeof number);
}

void Message::put(const char* word) {
  header(0xdb, strlen(word));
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

// Runs of one size at one pitch go as (start, size, rows, pitch).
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
  auto& runs = access.runs;
  Message groups;
  for (size_t first = 0, after; first < runs.size(); first = after) {
    u64 size = runs[first].end - runs[first].start, pitch = 0;
    for (after = first + 1; after < runs.size(); after++) {
      u64 step = runs[after].start - runs[after - 1].start;
      if (runs[after].end - runs[after].start != size || (pitch && step != pitch)) break;
      pitch = step;
    }
    groups.count++;
    groups.header(0xdd, 4);
    for (u64 field : {runs[first].start, size, u64(after - first), pitch}) groups.put(field);
  }
  header(0xdd, 3);
  for (auto [kind, word] : words)
    if (kind == access.kind) put(word);
  header(0xdd, groups.count);
  body += groups.body;
  put(access.stack);
}
