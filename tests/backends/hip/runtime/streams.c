// HIP: streams and events. Dead ones are never freed, so that using one is refused.
#include "machine.h"

#include <time.h>

enum { STREAM = 0x57EA, EVENT = 0xE7E7 };
typedef struct { int kind, device; } Stream;
typedef struct { int kind, device, pending; double ms; } Event;

static struct { void (*work)(void*); void* data; } queue[4096];
static size_t queued;

void drain(void) {
  for (size_t at = 0; at < queued; at++) queue[at].work(queue[at].data), free(queue[at].data);
  queued = 0;
}

void enqueue(void (*work)(void*), const void* data, size_t size) {
  if (queued == sizeof queue / sizeof *queue) drain();
  queue[queued].work = work;
  queue[queued++].data = memcpy(malloc(size), data, size);
}

bool on_current_device(const void* handle) {
  const Stream* stream = handle;
  return !stream || (stream->kind == STREAM && stream->device == current);
}

int hipStreamCreateWithPriority(Stream** stream, unsigned flags, int priority) {
  (void)priority;
  NEED(flags < 2);
  *stream = malloc(sizeof(Stream));
  return **stream = (Stream){STREAM, current}, 0;
}

int hipStreamDestroy(Stream* stream) {
  NEED(stream && on_current_device(stream));
  return drain(), stream->kind = 0, 0;
}

int hipStreamSynchronize(Stream* stream) {
  NEED(on_current_device(stream));
  return drain(), 0;
}

int hipDeviceSynchronize(void) {
  if (getenv("STAND_IN_LOG")) fprintf(stderr, "stand-in: wait for device %d\n", current);
  return drain(), 0;
}

int hipEventCreate(Event** event) {
  *event = malloc(sizeof(Event));
  return **event = (Event){EVENT, current, 0, 0}, 0;
}

int hipEventDestroy(Event* event) {
  NEED(event->kind == EVENT);
  return event->kind = 0, 0;
}

static void stamp(void* data) {
  Event* event = *(Event**)data;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  event->ms = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
  event->pending--;
}

int hipEventRecord(Event* event, Stream* stream) {
  NEED(event->kind == EVENT && event->device == current && on_current_device(stream));
  return event->pending++, enqueue(stamp, &event, sizeof event), 0;
}

int hipStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  NEED(event->kind == EVENT && on_current_device(stream) && !flags);
  return 0;
}

int hipEventSynchronize(Event* event) {
  NEED(event->kind == EVENT);
  return drain(), 0;
}

int hipEventElapsedTime(float* ms, Event* start, Event* end) {
  NEED(start->kind == EVENT && end->kind == EVENT && start->device == end->device);
  REFUSE_UNLESS(!start->pending && !end->pending && start->ms && end->ms, hipNotReady);
  return *ms = end->ms - start->ms, 0;
}
