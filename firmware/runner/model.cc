#include "model.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <new>

#include "operators.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_log.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/micro/micro_resource_variable.h"
#include "tensorflow/lite/schema/schema_generated.h"

// Some forks of TFLite Micro rename its namespace.
#ifndef OPJOULE_TFLM_NAMESPACE
#define OPJOULE_TFLM_NAMESPACE tflite
#endif
namespace tflm = OPJOULE_TFLM_NAMESPACE;

static char log_text[768];

// These two replace TFLite Micro's debug_log.cc, which would print on the measurement's link.
extern "C" void DebugLog(const char* format, va_list arguments) {
  const size_t used = std::strlen(log_text);
  std::vsnprintf(log_text + used, sizeof log_text - used, format, arguments);
}
extern "C" int DebugVsnprintf(char* buffer, size_t size, const char* format, va_list arguments) {
  return std::vsnprintf(buffer, size, format, arguments);
}

namespace opjoule::model {
namespace {

tflm::MicroMutableOpResolver<kMostOperators> resolver;
// Never destroyed: it owns nothing outside the arena, and after a failed allocation its destructor
// would walk operators that were never set up.
alignas(tflm::MicroInterpreter) uint8_t interpreter_storage[sizeof(tflm::MicroInterpreter)];
tflm::MicroInterpreter* interpreter;
size_t used_arena_bytes;

// The allocator and the table of resource variables are built in the arena with no check for room.
constexpr size_t kSmallestArenaBytes = 1024;
constexpr size_t kMostVariableRecordBytes = 64;

// TFLite Micro has one status for every failure; only its words tell a lack of memory apart.
bool log_blames_memory() {
  for (const char* words : {"Failed to allocate", "Failed to resize", "too small", "Too many"}) {
    if (std::strstr(log_text, words)) return true;
  }
  return false;
}

bool all_below(const flatbuffers::Vector<int32_t>* indices, int32_t lowest, size_t count) {
  return indices && std::all_of(indices->begin(), indices->end(), [=](int32_t index) {
           return index >= lowest && index < static_cast<int32_t>(count);
         });
}

// The verifier checks a file's offsets but not its indices, which the interpreter follows blindly.
bool indices_are_sound(const tflm::Model& model) {
  if (!model.subgraphs() || !model.buffers() || !model.operator_codes()) return false;
  for (const tflm::SubGraph* graph : *model.subgraphs()) {
    if (!graph->tensors() || !graph->operators()) return false;
    const size_t tensors = graph->tensors()->size();
    if (!all_below(graph->inputs(), 0, tensors) || !all_below(graph->outputs(), 0, tensors)) {
      return false;
    }
    for (const tflm::Tensor* tensor : *graph->tensors()) {
      if (tensor->buffer() >= model.buffers()->size()) return false;
    }
    for (const tflm::Operator* op : *graph->operators()) {
      const int32_t omitted = -1;
      if (op->opcode_index() >= model.operator_codes()->size() ||
          !all_below(op->inputs(), omitted, tensors) || !all_below(op->outputs(), 0, tensors)) {
        return false;
      }
    }
  }
  return model.subgraphs()->size() > 0 && model.subgraphs()->Get(0)->outputs()->size() > 0;
}

int code_of(const tflm::Model& model, const tflm::Operator& op) {
  const tflm::OperatorCode* entry = model.operator_codes()->Get(op.opcode_index());
  // Old files fill only the 8-bit field; codes above 126 fit only the new one.
  return std::max<int>(entry->builtin_code(), entry->deprecated_builtin_code());
}

// A streaming model keeps its state in resource variables. Each has one handle or more.
int count_variable_handles(const tflm::Model& model) {
  int handles = 0;
  for (const tflm::SubGraph* graph : *model.subgraphs()) {
    for (const tflm::Operator* op : *graph->operators()) {
      handles += code_of(model, *op) == tflm::BuiltinOperator_VAR_HANDLE;
    }
  }
  return handles;
}

Status verify(Span file) {
  flatbuffers::Verifier verifier(file.data, file.size);
  if (!tflm::VerifyModelBuffer(verifier)) return kCorruptModel;
  const tflm::Model* model = tflm::GetModel(file.data);
  if (model->version() != TFLITE_SCHEMA_VERSION || !indices_are_sound(*model)) return kCorruptModel;
  for (const tflm::SubGraph* graph : *model->subgraphs()) {
    for (const tflm::Operator* op : *graph->operators()) {
      const int code = code_of(*model, *op);
      if (!operator_name(code)) {
        MicroPrintf("builtin operator %d", code);
        return kUnknownOperator;
      }
    }
  }
  return kOk;
}

Status allocate(Span file, Span arena) {
  unload();
  const tflm::Model* model = tflm::GetModel(file.data);
  const int handles = count_variable_handles(*model);
  if (arena.size < kSmallestArenaBytes + handles * kMostVariableRecordBytes) return kArenaTooSmall;
  auto* allocator = tflm::MicroAllocator::Create(arena.data, arena.size);
  auto* variables = handles ? tflm::MicroResourceVariables::Create(allocator, handles) : nullptr;
  auto* fresh = new (interpreter_storage)
      tflm::MicroInterpreter(model, resolver, allocator, variables);
  if (fresh->AllocateTensors() != kTfLiteOk) {
    return log_blames_memory() ? kArenaTooSmall : kUnsupportedModel;
  }
  interpreter = fresh;
  used_arena_bytes = interpreter->arena_used_bytes();
  return kOk;
}

}  // namespace

void register_operators() { add_operators(resolver); }

const char* operator_name(int code) {
  const auto builtin = static_cast<tflm::BuiltinOperator>(code);
  return resolver.FindOp(builtin) ? tflm::EnumNameBuiltinOperator(builtin) : nullptr;
}

int last_operator_code() { return tflm::BuiltinOperator_MAX; }

Status load(Span file, Span arena, Span spare) {
  unload();
  used_arena_bytes = 0;
  if (const Status status = verify(file)) return status;
  if (spare.size <= arena.size) return allocate(file, arena);

  // Too small an arena can crash the interpreter, and a failure never says how much it wanted.
  if (const Status status = allocate(file, spare)) return status;
  unload();
  if (used_arena_bytes > arena.size) return kArenaTooSmall;
  // The model is known to be sound now, so only room for planning can be lacking.
  return allocate(file, arena) == kOk ? kOk : kArenaTooSmall;
}

void unload() { interpreter = nullptr; }
bool loaded() { return interpreter != nullptr; }
size_t arena_bytes() { return used_arena_bytes; }

size_t example_bytes() {
  size_t total = 0;
  for (size_t i = 0; i < interpreter->inputs_size(); ++i) total += interpreter->input(i)->bytes;
  return total;
}

void set_inputs(const uint8_t* example) {
  for (size_t i = 0; i < interpreter->inputs_size(); ++i) {
    const TfLiteTensor* input = interpreter->input(i);
    std::memcpy(input->data.raw, example, input->bytes);
    example += input->bytes;
  }
}

bool invoke() { return interpreter->Invoke() == kTfLiteOk; }
bool reset_state() { return interpreter->Reset() == kTfLiteOk; }

Span output() {
  const TfLiteTensor* tensor = interpreter->output(0);
  return {tensor->data.uint8, tensor->bytes};
}

const char* log() { return log_text; }
void clear_log() { log_text[0] = '\0'; }

}  // namespace opjoule::model
