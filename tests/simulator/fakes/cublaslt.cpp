// cuBLASLt's descriptors and heuristic. matmul.cpp has the rules and the arithmetic.
#include <cublasLt.h>

#include <cstring>

#include "simulator/fakes/algorithms.h"
#include "simulator/fakes/matmul.h"
#include "simulator/fakes/memory.h"

namespace impel::simulator {
namespace {

struct Attribute {
  size_t bytes;
  int64_t value;
};

// Each kind starts with the attributes that are simulated, at the header's sizes and defaults.
using Attributes = std::map<int, Attribute>;

struct Context {
  static constexpr const char* kName = "cuBLASLt handle";
};

struct Layout {
  static constexpr const char* kName = "matrix layout";
  Attributes attributes = {{CUBLASLT_MATRIX_LAYOUT_TYPE, {4, 0}},
                           {CUBLASLT_MATRIX_LAYOUT_ORDER, {4, CUBLASLT_ORDER_COL}},
                           {CUBLASLT_MATRIX_LAYOUT_ROWS, {8, 0}},
                           {CUBLASLT_MATRIX_LAYOUT_COLS, {8, 0}},
                           {CUBLASLT_MATRIX_LAYOUT_LD, {8, 0}},
                           {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, {4, 1}},
                           {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, {8, 0}}};
};

struct Operation {
  static constexpr const char* kName = "matmul descriptor";
  Attributes attributes = {{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, {4, 0}},
                           {CUBLASLT_MATMUL_DESC_SCALE_TYPE, {4, 0}},
                           {CUBLASLT_MATMUL_DESC_TRANSA, {4, CUBLAS_OP_N}},
                           {CUBLASLT_MATMUL_DESC_TRANSB, {4, CUBLAS_OP_N}},
                           {CUBLASLT_MATMUL_DESC_EPILOGUE, {4, CUBLASLT_EPILOGUE_DEFAULT}},
                           {CUBLASLT_MATMUL_DESC_BIAS_POINTER, {8, 0}},
                           {CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, {8, 0}},
                           {CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, {4, -1}},
                           {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, {8, 0}},
                           {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, {8, 0}},
                           {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, {8, 0}},
                           {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, {4, -1}}};
};

struct Preference {
  static constexpr const char* kName = "matmul preference";
  Attributes attributes = {
      {CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, {8, 0}},
      {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, {4, CUBLASLT_REDUCTION_SCHEME_MASK}},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, {4, 256}},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, {4, 256}},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, {4, 256}},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, {4, 256}}};
};

// What a `cublasLtMatmulAlgo_t` holds here: all that the heuristic was promised.
struct Algorithm {
  uint64_t problem;
  int index;
  std::array<int, 6> alignments;  // In the order of `kOperandNames`.
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

constexpr std::array kOperandNames{"A", "B", "C", "D", "the bias", "the aux matrix"};

std::array<const Matrix*, 6> operands_of(const Matmul& x) {
  return {&x.a, &x.b, &x.c, &x.d, &x.bias, &x.aux};
}

cublasStatus_t library_call(const char* call, FunctionRef<void()> body) {
  const cudaError_t status = guarded(call, body);
  if (status == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
  if (status == cudaErrorNotSupported) return CUBLAS_STATUS_NOT_SUPPORTED;
  return status == cudaErrorInvalidValue ? CUBLAS_STATUS_INVALID_VALUE
                                         : CUBLAS_STATUS_EXECUTION_FAILED;
}

template <class Kind>
int64_t& value_of(const void* handle, int attribute) {
  return Handles<Kind>::get(handle)->attributes.at(attribute).value;
}

template <class Kind>
void set(const void* handle, int name, const void* value, size_t bytes) {
  Attributes& attributes = Handles<Kind>::get(handle)->attributes;
  require(attributes.contains(name), "attribute {} of a {} is not simulated", name, Kind::kName);
  Attribute& attribute = attributes.at(name);
  require(value != nullptr && bytes == attribute.bytes, "attribute {} of a {} has {} bytes, not {}",
          name, Kind::kName, attribute.bytes, bytes);
  int32_t narrow = 0;
  std::memcpy(bytes == 4 ? static_cast<void*>(&narrow) : &attribute.value, value, bytes);
  if (bytes == 4) attribute.value = narrow;
}

DType dtype_of(int64_t type) {
  if (type == CUDA_R_16BF) return DType::BF16;
  if (type == CUDA_R_16F) return DType::F16;
  require(type == CUDA_R_32F, "data type {} is not simulated", type);
  return DType::F32;
}

Matrix matrix_of(cublasLtMatrixLayout_t layout, int64_t op = CUBLAS_OP_N) {
  const auto get = [&](int attribute) { return value_of<Layout>(layout, attribute); };
  require(get(CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL, "only columns are simulated");
  require(op == CUBLAS_OP_N || op == CUBLAS_OP_T, "op {} is not for real matrices", op);
  return {.array = {.dtype = dtype_of(get(CUBLASLT_MATRIX_LAYOUT_TYPE))},
          .rows = get(CUBLASLT_MATRIX_LAYOUT_ROWS),
          .columns = get(CUBLASLT_MATRIX_LAYOUT_COLS),
          .leading = get(CUBLASLT_MATRIX_LAYOUT_LD),
          .batches = get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
          .batch_stride = get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET),
          .transposed = op == CUBLAS_OP_T};
}

Matmul matmul_of(cublasLtMatmulDesc_t operation,
                 const std::array<cublasLtMatrixLayout_t, 4>& abcd) {
  const auto get = [&](int attribute) { return value_of<Operation>(operation, attribute); };
  Matmul x{matrix_of(abcd[0], get(CUBLASLT_MATMUL_DESC_TRANSA)),
           matrix_of(abcd[1], get(CUBLASLT_MATMUL_DESC_TRANSB)), matrix_of(abcd[2]),
           matrix_of(abcd[3])};
  const auto array = [&](int pointer, int type) {
    return Array{std::bit_cast<void*>(get(pointer)),
                 get(type) == -1 ? x.d.array.dtype : dtype_of(get(type))};
  };
  x.epilogue = get(CUBLASLT_MATMUL_DESC_EPILOGUE);
  x.bias = {array(CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE),
            x.d.rows,
            1,
            x.d.rows,
            x.d.batches,
            get(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE)};
  x.aux = x.d;
  x.aux.array =
      array(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE);
  x.aux.leading = get(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);
  x.aux.batch_stride = get(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE);

  const int64_t compute = get(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  require(tf32 ? x.a.array.dtype == DType::F32 : compute == CUBLAS_COMPUTE_32F,
          "compute type {} does not sum these inputs in f32", compute);
  require(get(CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32F, "the scale type must be f32");
  x.a.array.tf32 = x.b.array.tf32 = tf32 && knobs().architecture >= 80;
  check_descriptors(x);
  return x;
}

uint64_t fingerprint_of(const Matmul& matmul) {
  std::string text = std::to_string(matmul.epilogue);
  for (const Matrix* x : operands_of(matmul)) {
    text += fmt::format(" {} {} {} {} {} {} {}", static_cast<int>(x->array.dtype), x->rows,
                        x->columns, x->leading, x->batches, x->batch_stride, x->transposed);
  }
  return std::hash<std::string>()(text);
}

int alignment_of(const void* address) {
  return 1 << std::countr_zero(reinterpret_cast<uintptr_t>(address) | 256);
}

bool is_supported(const Matmul& matmul) {
  if (matmul.a.array.dtype == DType::BF16 && knobs().architecture < 80) return false;
  if (knobs().refusal == Refusal::Epilogues) return matmul.epilogue == CUBLASLT_EPILOGUE_DEFAULT;
  return knobs().refusal != Refusal::Everything;
}

int search(const Matmul& matmul, cublasLtMatmulPreference_t preference, int wanted,
           cublasLtMatmulHeuristicResult_t* results) {
  const auto get = [&](int attribute) { return value_of<Preference>(preference, attribute); };
  require(wanted > 0, "no algorithm is asked for");
  // The other schemes keep partial sums in D's type.
  require(matmul.d.array.dtype == DType::F32 || (get(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) &
                                                 ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
          "the reduction schemes allow sums in 16 bits");
  Algorithm algorithm{fingerprint_of(matmul)};
  for (int i = 0; i < 4; ++i) {
    const int64_t promised = get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i);
    require(std::has_single_bit<uint64_t>(promised), "{} is no alignment", promised);
    algorithm.alignments[i] = static_cast<int>(promised);
  }
  algorithm.alignments[4] = alignment_of(matmul.bias.array.data);
  algorithm.alignments[5] = alignment_of(matmul.aux.array.data);
  const int count =
      std::min(wanted, algorithms_within(get(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)));
  for (; algorithm.index < count; ++algorithm.index) {
    results[algorithm.index] = {.workspaceSize =
                                    static_cast<size_t>(workspace_of(algorithm.index))};
    std::memcpy(&results[algorithm.index].algo, &algorithm, sizeof algorithm);
  }
  return count;
}

void run(const Matmul& matmul, const cublasLtMatmulAlgo_t* opaque, void* workspace,
         int64_t workspace_bytes, cudaStream_t stream) {
  require(opaque != nullptr, "the implicit choice of an algorithm is not simulated");
  Algorithm algorithm{};
  std::memcpy(&algorithm, opaque, sizeof algorithm);
  require(algorithm.problem == fingerprint_of(matmul), "the algorithm is for other descriptors");
  require(workspace_bytes >= workspace_of(algorithm.index), "the workspace is too small");
  if (workspace_bytes > 0) require_on_device("the workspace", workspace, workspace_bytes, 256);
  check_memory(matmul);
  Work work{.run = [matmul] { interpret(matmul); }};
  for (size_t i = 0; i < kOperandNames.size(); ++i) {
    const void* address = operands_of(matmul)[i]->array.data;
    if ((i == 4 && !matmul.has_bias()) || (i == 5 && !matmul.has_aux())) continue;
    require(alignment_of(address) >= algorithm.alignments[i],
            "{} is aligned to {} bytes, but the heuristic was promised {}", kOperandNames[i],
            alignment_of(address), algorithm.alignments[i]);
    work.addresses.push_back(address);
    work.accesses.emplace_back(address, operands_of(matmul)[i]->bytes(), i == 3 || i == 5);
  }
  submit_library_call(stream, std::move(work), algorithm.index, workspace);
}

}  // namespace
}  // namespace impel::simulator

using namespace impel::simulator;

const char* cublasLtGetStatusName(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return "CUBLAS_STATUS_NOT_SUPPORTED";
  return cudaGetErrorString(cudaErrorInvalidValue);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return library_call(__func__, [&] {
    forbid_during_capture();
    Handles<Context>::create(handle);
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return library_call(__func__, [&] { Handles<Context>::destroy(handle); });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return library_call(__func__, [&] {
    Handles<Layout>::create(layout);
    value_of<Layout>(*layout, CUBLASLT_MATRIX_LAYOUT_TYPE) = type;
    value_of<Layout>(*layout, CUBLASLT_MATRIX_LAYOUT_ROWS) = static_cast<int64_t>(rows);
    value_of<Layout>(*layout, CUBLASLT_MATRIX_LAYOUT_COLS) = static_cast<int64_t>(columns);
    value_of<Layout>(*layout, CUBLASLT_MATRIX_LAYOUT_LD) = leading;
  });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  return library_call(__func__, [&] { set<Layout>(layout, attribute, value, bytes); });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return library_call(__func__, [&] { Handles<Layout>::destroy(layout); });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  return library_call(__func__, [&] {
    Handles<Operation>::create(operation);
    value_of<Operation>(*operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) = compute;
    value_of<Operation>(*operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE) = scale;
  });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return library_call(__func__, [&] { set<Operation>(operation, attribute, value, bytes); });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return library_call(__func__, [&] { Handles<Operation>::destroy(operation); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return library_call(__func__, [&] { Handles<Preference>::create(preference); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return library_call(__func__, [&] { set<Preference>(preference, attribute, value, bytes); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return library_call(__func__, [&] { Handles<Preference>::destroy(preference); });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return library_call(__func__, [&] {
    Handles<Context>::get(handle);
    const Matmul matmul = matmul_of(operation, {a, b, c, d});
    if (is_supported(matmul)) {
      *count = search(matmul, preference, wanted, results);
    } else if (matmul.epilogue == CUBLASLT_EPILOGUE_DEFAULT) {
      // The library has both of these ways to say no.
      *count = 0;
    } else {
      answer(cudaErrorNotSupported);
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  return library_call(__func__, [&] {
    Handles<Context>::get(handle);
    Matmul matmul = matmul_of(operation, {a_layout, b_layout, c_layout, d_layout});
    for (const void* scale : {alpha, beta}) {
      require(scale != nullptr && place_of(scale) != Place::Device, "a scale is not on the host");
    }
    matmul.alpha = *static_cast<const float*>(alpha);
    matmul.beta = *static_cast<const float*>(beta);
    matmul.a.array.data = const_cast<void*>(a);
    matmul.b.array.data = const_cast<void*>(b);
    matmul.c.array.data = const_cast<void*>(c);
    matmul.d.array.data = d;
    run(matmul, algorithm, workspace, static_cast<int64_t>(workspace_bytes), stream);
  });
}
