// HIP: captures and graphs. Nodes run in the order of their capture.
#include "machine.h"

Graph* capture_of(const Stream* stream) {
  return stream && stream->graph && stream->graph->origin ? stream->graph : NULL;
}

int hipStreamBeginCapture(Stream* stream, unsigned mode) {
  NEED(stream && on_current_device(stream) && !capture_of(stream) && mode < 3);
  stream->graph = malloc(sizeof(Graph));
  return *stream->graph = (Graph){GRAPH, current, stream, 0, NULL}, 0;
}

int hipStreamEndCapture(Stream* stream, Graph** graph) {
  NEED(on_current_device(stream) && capture_of(stream) && stream->graph->origin == stream);
  return *graph = stream->graph, (*graph)->origin = NULL, 0;
}

int hipThreadExchangeStreamCaptureMode(unsigned* mode) {
  static unsigned now;
  unsigned before = now;
  NEED(*mode < 3);
  return now = *mode, *mode = before, 0;
}

int hipGraphInstantiateWithFlags(Graph** instance, Graph* graph, uint64_t flags) {
  NEED(graph->kind == GRAPH && !flags);
  *instance = memcpy(malloc(sizeof(Graph)), graph, sizeof(Graph));
  return (*instance)->kind = INSTANCE, 0;
}

int hipGraphLaunch(Graph* instance, Stream* stream) {
  NEED(instance->kind == INSTANCE && on_current_device(stream) && !capture_of(stream));
  for (Node* node = instance->nodes; node < instance->nodes + instance->count; node++)
    enqueue(stream, node->work, node->data, node->size);
  return 0;
}

int hipGraphDestroy(Graph* graph) {
  NEED(graph->kind == GRAPH);
  return graph->kind = 0, 0;
}

int hipGraphExecDestroy(Graph* instance) {
  NEED(instance->kind == INSTANCE);
  return instance->kind = 0, 0;
}

int hipDeviceGraphMemTrim(int device) {
  NEED((unsigned)device < DEVICES);
  return 0;
}
