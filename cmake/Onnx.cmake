# impel::onnx: reading, running, training and writing ONNX models. It needs only protobuf's wire
# format, so the schema that is installed does not limit the files that it reads.
impel_find_needs(onnx REQUIRED)
impel_library(onnx
  TREES src/formats/onnx src/models/onnx
  PUBLIC impel::engine
  PRIVATE PkgConfig::IMPEL_protobuf-lite)
