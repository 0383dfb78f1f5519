// HIP: streams and events. Dead ones are never freed, so that using one is refused.
#include "machine.h"

#include <pthread.h>
#include <time.h>

typedef struct { int kind, device, pending; double ms; Graph* graph; } Event;

static Node queue[4096];
static size_t queued;

void drain(void) {
  for (size_t at = 0; at < queued; at++) queue[at].work(queue[at].data), free(queue[at].data);
  queued = 0;
}

void enqueue(Stream* stream, void (*work)(void*), const void* data, size_t size) {
  Node node = {work, memcpy(malloc(size), data, size), size};
  Graph* graph = capture_of(stream);
  if (graph) {
    graph->nodes = realloc(graph->nodes, ++graph->count * sizeof node);
    graph->nodes[graph->count - 1] = node;
    return;
  }
  if (queued == sizeof queue / sizeof *queue) drain();
  queue[queued++] = node;
}

static int finish(void) { return drain(), trim_pools(), 0; }

// Only every other query finds the work done, so that a poll has to go on.
static int query(void) {
  static bool asked;
  return (asked = !asked) ? hipNotReady : finish();
}

bool on_current_device(const void* handle) {
  const Stream* stream = handle;
  return !stream || (stream->kind == STREAM && stream->device == current);
}

int hipStreamCreateWithPriority(Stream** stream, unsigned flags, int priority) {
  (void)priority;
  NEED(flags < 2);
  *stream = malloc(sizeof(Stream));
  return **stream = (Stream){STREAM, current, NULL}, 0;
}

int hipStreamDestroy(Stream* stream) {
  NEED(stream && on_current_device(stream));
  return drain(), stream->kind = 0, 0;
}

int hipStreamSynchronize(Stream* stream) {
  NEED(on_current_device(stream) && !capture_of(stream));
  return finish();
}

int hipStreamQuery(Stream* stream) {
  NEED(on_current_device(stream) && !capture_of(stream));
  return query();
}

typedef struct { void* (*function)(void*); void* data; } Callback;

// On a thread of its own, as HIP's are.
static void call_back(void* data) {
  Callback* callback = data;
  pthread_t thread;
  pthread_create(&thread, NULL, callback->function, callback->data);
  pthread_join(thread, NULL);
}

int hipLaunchHostFunc(Stream* stream, void* (*function)(void*), void* data) {
  NEED(on_current_device(stream) && function);
  return enqueue(stream, call_back, &(Callback){function, data}, sizeof(Callback)), 0;
}

int hipDeviceSynchronize(void) {
  if (getenv("STAND_IN_LOG")) fprintf(stderr, "stand-in: wait for device %d\n", current);
  return finish();
}

int hipEventCreate(Event** event) {
  *event = malloc(sizeof(Event));
  return **event = (Event){EVENT, current, 0, 0, NULL}, 0;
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
  if ((event->graph = capture_of(stream))) return 0;
  return event->pending++, enqueue(stream, stamp, &event, sizeof event), 0;
}

int hipStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  NEED(event->kind == EVENT && on_current_device(stream) && !flags);
  NEED(!event->graph || (stream && event->graph->origin));
  if (event->graph) stream->graph = event->graph;
  return 0;
}

int hipEventSynchronize(Event* event) {
  NEED(event->kind == EVENT && !event->graph);
  return finish();
}

int hipEventQuery(Event* event) {
  NEED(event->kind == EVENT && !event->graph);
  return query();
}

int hipEventElapsedTime(float* ms, Event* start, Event* end) {
  NEED(start->kind == EVENT && end->kind == EVENT && start->device == end->device);
  REFUSE_UNLESS(!start->pending && !end->pending && start->ms && end->ms, hipNotReady);
  return *ms = end->ms - start->ms, 0;
}
