/* Loads a SavedModel with TensorFlow's C API, on the session runtime that TF Serving uses, and replays its
 * warm-up requests. With T the `tensorflow` directory of the Python wheel:
 *
 *   gcc tools/load_model.c -I$T/include -L$T -l:libtensorflow_cc.so.2 -l:libtensorflow_framework.so.2 \
 *       -Wl,-rpath,$T -o load_model
 *   ./load_model saved_models/flux/1
 *
 * It prints a line for each output: the signature, the output's name and the values (for text, its bytes).
 * The few protobuf fields that it needs are read by number, so it links to nothing but TensorFlow.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

enum { MAX_TENSORS = 64, MAX_AXES = 8, MAX_NAME_LENGTH = 256 };
enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

/* Field numbers, named MESSAGE_FIELD. */
enum {
  ENTRY_KEY = 1, ENTRY_VALUE = 2,
  LOG_PREDICT = 6, PREDICT_REQUEST = 1, REQUEST_SPEC = 1, REQUEST_INPUTS = 2, SPEC_SIGNATURE = 3,
  TENSOR_SHAPE = 2, TENSOR_CONTENT = 4, TENSOR_FLOATS = 5, SHAPE_DIM = 2, DIM_SIZE = 1,
  META_SIGNATURES = 5, SIGNATURE_INPUTS = 1, SIGNATURE_OUTPUTS = 2, INFO_NAME = 1,
};

typedef struct {
  const uint8_t *data;
  size_t size;
} Bytes;

static TF_Status *status;

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "load_model: %s\n", message);
  exit(1);
}

static void require_ok(void) { require(TF_GetCode(status) == TF_OK, TF_Message(status)); }

static Bytes read_bytes(Bytes *remaining, size_t size) {
  require(size <= remaining->size, "a record is truncated");
  Bytes prefix = {remaining->data, size};
  remaining->data += size;
  remaining->size -= size;
  return prefix;
}

static uint64_t read_varint(Bytes *remaining) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    uint8_t byte = *read_bytes(remaining, 1).data;
    value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) break;
  }
  return value;
}

/* Moves past the next field of this number, and returns whether there was one. */
static int find_next_field(Bytes *remaining, uint64_t number, Bytes *found) {
  while (remaining->size) {
    uint64_t tag = read_varint(remaining);
    Bytes ahead = *remaining;
    switch (tag & 7) {
      case VARINT: read_varint(&ahead); *found = read_bytes(remaining, remaining->size - ahead.size); break;
      case FIXED64: *found = read_bytes(remaining, 8); break;
      case FIXED32: *found = read_bytes(remaining, 4); break;
      case DELIMITED: *found = read_bytes(remaining, read_varint(remaining)); break;
      default: require(0, "a record is not a protobuf message");
    }
    if (tag >> 3 == number) return 1;
  }
  return 0;
}

/* Empty if absent. */
static Bytes get_field(Bytes message, uint64_t number) {
  Bytes found;
  return find_next_field(&message, number, &found) ? found : (Bytes){message.data, 0};
}

static Bytes get_map_value(Bytes message, uint64_t map, Bytes key) {
  for (Bytes entry; find_next_field(&message, map, &entry);) {
    Bytes name = get_field(entry, ENTRY_KEY);
    if (name.size == key.size && !memcmp(name.data, key.data, key.size)) return get_field(entry, ENTRY_VALUE);
  }
  require(0, "a request names a signature or an input that the model lacks");
  return message;
}

/* From a TensorInfo, whose name is OPERATION:INDEX. */
static TF_Output get_graph_output(TF_Graph *graph, Bytes info) {
  Bytes stored = get_field(info, INFO_NAME);
  char name[MAX_NAME_LENGTH];
  snprintf(name, sizeof name, "%.*s", (int)stored.size, stored.data);
  char *colon = strrchr(name, ':');
  require(colon != NULL, "a tensor's name has no index");
  *colon = 0;
  TF_Output output = {TF_GraphOperationByName(graph, name), atoi(colon + 1)};
  require(output.oper != NULL, "a signature names an operation that the graph lacks");
  return output;
}

static TF_Tensor *parse_float_tensor(Bytes proto) {
  int64_t axes[MAX_AXES];
  int rank = 0;
  size_t size = sizeof(float);
  for (Bytes shape = get_field(proto, TENSOR_SHAPE), dim; find_next_field(&shape, SHAPE_DIM, &dim); rank++) {
    require(rank < MAX_AXES, "an input has too many axes");
    Bytes length = get_field(dim, DIM_SIZE);
    size *= axes[rank] = read_varint(&length);
  }
  /* A packed list of floats has the same bytes as the raw content. */
  Bytes values = get_field(proto, TENSOR_CONTENT);
  if (!values.size) values = get_field(proto, TENSOR_FLOATS);
  require(values.size == size, "an input does not hold the float32 values of its shape");
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, axes, rank, size);
  memcpy(TF_TensorData(tensor), values.data, size);
  return tensor;
}

static void print_values(const TF_Tensor *tensor) {
  const void *data = TF_TensorData(tensor);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++) {
    switch (TF_TensorType(tensor)) {
      case TF_FLOAT: printf(" %.9g", ((const float *)data)[i]); break;
      case TF_INT32: printf(" %d", ((const int32_t *)data)[i]); break;
      case TF_STRING: {
        const TF_TString *text = (const TF_TString *)data + i;
        const uint8_t *bytes = (const uint8_t *)TF_StringGetDataPointer(text);
        for (size_t j = 0; j < TF_StringGetSize(text); j++) printf(" %d", bytes[j]);
        break;
      }
      default: require(0, "an output is not float32, int32 or text");
    }
  }
}

static void replay_request(TF_Session *session, TF_Graph *graph, Bytes meta, Bytes request) {
  Bytes name = get_field(get_field(request, REQUEST_SPEC), SPEC_SIGNATURE);
  Bytes signature = get_map_value(meta, META_SIGNATURES, name), keys[MAX_TENSORS], entry;
  TF_Output feeds[MAX_TENSORS], fetches[MAX_TENSORS];
  TF_Tensor *inputs[MAX_TENSORS], *outputs[MAX_TENSORS];
  int feed_count = 0, fetch_count = 0;
  for (; find_next_field(&request, REQUEST_INPUTS, &entry); feed_count++) {
    require(feed_count < MAX_TENSORS, "a request has too many inputs");
    feeds[feed_count] = get_graph_output(graph, get_map_value(signature, SIGNATURE_INPUTS, get_field(entry, ENTRY_KEY)));
    inputs[feed_count] = parse_float_tensor(get_field(entry, ENTRY_VALUE));
  }
  for (; find_next_field(&signature, SIGNATURE_OUTPUTS, &entry); fetch_count++) {
    require(fetch_count < MAX_TENSORS, "a signature has too many outputs");
    keys[fetch_count] = get_field(entry, ENTRY_KEY);
    fetches[fetch_count] = get_graph_output(graph, get_field(entry, ENTRY_VALUE));
  }
  TF_SessionRun(session, NULL, feeds, inputs, feed_count, fetches, outputs, fetch_count, NULL, 0, NULL, status);
  require_ok();
  for (int i = 0; i < fetch_count; i++) {
    printf("%.*s %.*s", (int)name.size, name.data, (int)keys[i].size, keys[i].data);
    print_values(outputs[i]);
    putchar('\n');
    TF_DeleteTensor(outputs[i]);
  }
  while (feed_count) TF_DeleteTensor(inputs[--feed_count]);
}

static Bytes read_warmup(const char *model_directory) {
  static uint8_t content[1 << 24];
  char path[4096];
  snprintf(path, sizeof path, "%s/assets.extra/tf_serving_warmup_requests", model_directory);
  FILE *file = fopen(path, "rb");
  require(file != NULL, "the model directory has no assets.extra/tf_serving_warmup_requests");
  Bytes records = {content, fread(content, 1, sizeof content, file)};
  require(records.size && feof(file), "the warm-up file is empty, or over 16 MiB");
  fclose(file);
  return records;
}

int main(int argc, char **argv) {
  require(argc == 2, "give one version directory");
  Bytes records = read_warmup(argv[1]);
  status = TF_NewStatus();
  const char *tag = "serve";
  TF_Graph *graph = TF_NewGraph();
  TF_Buffer *meta = TF_NewBuffer();
  TF_Session *session =
      TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag, 1, graph, meta, status);
  require_ok();
  /* A TFRecord is a little-endian length of 8 bytes, a checksum of 4, the data and another checksum. */
  while (records.size) {
    uint64_t length;
    memcpy(&length, read_bytes(&records, 12).data, sizeof length);
    Bytes log = read_bytes(&records, length);
    read_bytes(&records, 4);
    replay_request(session, graph, (Bytes){meta->data, meta->length}, get_field(get_field(log, LOG_PREDICT), PREDICT_REQUEST));
  }
  TF_DeleteSession(session, status);
  require_ok();
  return 0;
}
