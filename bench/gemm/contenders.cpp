#include "contenders.h"

#include <cblas.h>
#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "backends/cpu/products/matmul.h"
#include "base/memory.h"

namespace impel::bench {
namespace {

cpu::MatrixStrides strides_of(int64_t rows, int64_t columns, bool transposed) {
  return transposed ? cpu::MatrixStrides{1, rows} : cpu::MatrixStrides{columns, 1};
}

Contender impel_matmul(const Product& p, const float* a, const float* b, float* c, int threads) {
  const cpu::MatmulProblem problem{.m = p.m,
                                   .n = p.n,
                                   .k = p.k,
                                   .a = strides_of(p.m, p.k, p.transpose_a),
                                   .b = strides_of(p.k, p.n, p.transpose_b)};
  // In the kind of memory that a program's arena is.
  const int64_t bytes = cpu::matmul_workspace(problem, threads);
  const auto arena = std::make_shared<Reservation>(bytes);
  return {"impel", [=] { cpu::matmul(problem, a, b, c, {}, {threads, arena->grow(bytes)}); }};
}

Contender onednn_matmul(const Product& p, float* a, float* b, float* c) {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto memory = [](float* data, int64_t rows, int64_t columns, bool transposed) {
    using Tag = dnnl::memory::format_tag;
    const Tag order = transposed ? Tag::ba : Tag::ab;
    return dnnl::memory({{rows, columns}, dnnl::memory::data_type::f32, order}, engine, data);
  };
  std::unordered_map<int, dnnl::memory> operands{
      {DNNL_ARG_SRC, memory(a, p.m, p.k, p.transpose_a)},
      {DNNL_ARG_WEIGHTS, memory(b, p.k, p.n, p.transpose_b)},
      {DNNL_ARG_DST, memory(c, p.m, p.n, false)}};
  // Like Impel, it is handed its workspace.
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const dnnl::matmul::primitive_desc description(engine, operands[DNNL_ARG_SRC].get_desc(),
                                                 operands[DNNL_ARG_WEIGHTS].get_desc(),
                                                 operands[DNNL_ARG_DST].get_desc(), attributes);
  operands[DNNL_ARG_SCRATCHPAD] = dnnl::memory(description.scratchpad_desc(), engine);
  return {"onednn_matmul",
          [operands, matmul = dnnl::matmul(description), stream = dnnl::stream(engine)]() mutable {
            matmul.execute(stream, operands);
            stream.wait();
          }};
}

}  // namespace

std::shared_ptr<float[]> allocate_floats(int64_t count) {
  return {static_cast<float*>(std::aligned_alloc(64, (count / 16 + 1) * 64)), std::free};
}

std::vector<Contender> make_contenders(const Product& p, float* a, float* b, float* c,
                                       int threads) {
  omp_set_num_threads(threads);
  openblas_set_num_threads(threads);
  const int64_t lda = p.transpose_a ? p.m : p.k;
  const int64_t ldb = p.transpose_b ? p.k : p.n;
  const auto onednn_sgemm = [=] {
    dnnl_sgemm(p.transpose_a ? 'T' : 'N', p.transpose_b ? 'T' : 'N', p.m, p.n, p.k, 1, a, lda, b,
               ldb, 0, c, p.n);
  };
  const auto openblas_sgemm = [=] {
    cblas_sgemm(CblasRowMajor, p.transpose_a ? CblasTrans : CblasNoTrans,
                p.transpose_b ? CblasTrans : CblasNoTrans, p.m, p.n, p.k, 1, a, lda, b, ldb, 0, c,
                p.n);
  };
  return {impel_matmul(p, a, b, c, threads),
          onednn_matmul(p, a, b, c),
          {"onednn_sgemm", onednn_sgemm},
          {"openblas", openblas_sgemm}};
}

std::string onednn_version() {
  const dnnl_version_t& version = *dnnl_version();
  return std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
         std::to_string(version.patch);
}

std::string openblas_version() { return openblas_get_config(); }

}  // namespace impel::bench
