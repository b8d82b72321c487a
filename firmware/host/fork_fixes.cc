// The host's TFLite Micro is a fork that crashes on any resource variable: it reads the variable's
// size from the wrong kind of tensor. This definition takes the place of the library's own.
#include <cstring>

#include "tensorflow/lite/micro/micro_resource_variable.h"

TfLiteStatus OPJOULE_TFLM_NAMESPACE::MicroResourceVariables::Allocate(int id,
                                                                      TfLiteContext* context,
                                                                      const TfLiteTensor* tensor) {
  MicroResourceVariable& variable = resource_variables_[id];
  if (variable.resource_buffer) return kTfLiteOk;
  void* buffer = context->AllocatePersistentBuffer(context, tensor->bytes);
  if (!buffer) return kTfLiteError;
  variable.default_value = static_cast<int8_t>(tensor->params.zero_point);
  variable.bytes = tensor->bytes;
  variable.resource_buffer = std::memset(buffer, variable.default_value, variable.bytes);
  return kTfLiteOk;
}
