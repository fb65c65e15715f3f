#include "jobs/commands/serve/batcher.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/format.h"
#include "jobs/commands/serve/refusal.h"

namespace impel::serve {
namespace {

constexpr size_t kMostSamples = 1 << 16;

// Of all requests, those that are not yet in the queue included.
std::atomic<int64_t> decoded_bytes = 0;

struct Sample final : Part {
  explicit Sample(Tensors sample) : inputs(std::move(sample)) { decoded_bytes += bytes(); }
  ~Sample() override { decoded_bytes -= bytes(); }

  [[nodiscard]] int64_t bytes() const override {
    int64_t total = 0;
    for (const Tensor& input : inputs) total += input.type().bytes();
    return total;
  }

  Tensors inputs;
  Tensors outputs;
};

bool may_share(const Tensor& a, const Tensor& b, Sharing sharing) {
  if (sharing != Sharing::Padding || a.rank() != 2) return a.type() == b.type();
  // Padding a text to more than twice its length would cost more than its own batch.
  return a.dim(1) <= 2 * b.dim(1) && b.dim(1) <= 2 * a.dim(1);
}

// Rows beyond the samples repeat the last, since zeros might not be valid.
Tensor stacked(std::span<const Turn> turns, size_t field, int64_t rows) {
  const auto input_of = [&](const Turn& turn) { return turn.part<Sample>().inputs[field]; };
  const TensorType row = input_of(std::ranges::max(turns, {}, [&](const Turn& turn) {
                           return input_of(turn).elements();
                         })).type();
  std::vector<std::byte> bytes(rows * row.bytes());
  for (int64_t i = 0; i < rows; ++i) {
    const Tensor input = input_of(turns[std::min(i, std::ssize(turns) - 1)]);
    std::ranges::copy(input.bytes(), bytes.begin() + i * row.bytes());
  }
  return Tensor::from_bytes({row.dtype, row.shape.with_dim(0, rows)}, bytes);
}

// So that no connection's thread has to wait for a device.
Tensor on_host(const Tensor& x) { return Tensor::from_bytes(x.type(), x.bytes()); }

}  // namespace

int64_t rows_for(int64_t samples, int64_t most) {
  return std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(samples))), most);
}

Tensor row_of(const Tensor& batch, int64_t row) {
  const TensorType type{batch.dtype(), batch.shape().with_dim(0, 1)};
  return Tensor::from_bytes(type, batch.bytes().subspan(row * type.bytes(), type.bytes()));
}

void Inputs::add(Tensors sample) {
  auto added = std::make_unique<Sample>(std::move(sample));
  bytes_ += added->bytes();
  parts_.push_back(std::move(added));
  if (parts_.size() > kMostSamples || bytes_ > kMostWaitingBytes) {
    refuse(413,
           "a request may have {} samples, and {} once they are decoded. Send fewer at a time.",
           kMostSamples, format_bytes(kMostWaitingBytes));
  }
  if (decoded_bytes > 2 * kMostWaitingBytes) refuse(429, "the server holds too many samples");
}

Batcher::Batcher(const ServeJob& job, Queue& queue, Sharing sharing, const Function& forward,
                 const Tensors& example)
    : Batcher(job, queue, sharing, default_device(), nullptr) {
  std::vector<TensorType> types;
  for (const Tensor& input : example) types.push_back(input.type());
  const Placement placement = place(job.execution, [&](const CompileOptions& options) {
    const ProgramInfo program = compile(forward, options).plan(types);
    const int64_t in = total_bytes(types);
    return Workload{{{program, kManyRuns, in, program.argument_bytes - in}}};
  });
  device_ = placement.device;
  run_ = compile(forward, packing(options_for(placement, job.execution)));
}

Batcher::Batcher(const ServeJob& job, Queue& queue, Sharing sharing, Device device, Function run)
    : queue_(queue),
      sharing_(sharing),
      batch_size_(sharing == Sharing::None ? 1 : job.batch_size),
      device_(device),
      run_(std::move(run)) {}

std::vector<Tensors> Batcher::answer(const http::Request& request, Inputs inputs) const {
  if (inputs.parts_.empty()) fail("the request has no samples");
  Ticket ticket(queue_, request, std::move(inputs.parts_));
  std::vector<Tensors> outputs(ticket.size());
  while (const std::optional<News> news = ticket.next()) {
    outputs[news->part] = std::move(ticket.part<Sample>(news->part).outputs);
  }
  return outputs;
}

Tensors Batcher::run_now(const Tensors& sample) const {
  const UseDevice host(host_of(device_));
  Tensors outputs = run_(sample);
  std::ranges::transform(outputs, outputs.begin(), on_host);
  return outputs;
}

void Batcher::run(std::span<const Turn> turns) const try {
  Tensors batch = turns[0].part<Sample>().inputs;
  const int64_t rows = rows_for(std::ssize(turns), batch_size_);
  for (size_t i = 0; i < batch.size() && rows > 1; ++i) batch[i] = stacked(turns, i, rows);
  const Tensors outputs = run_now(batch);
  for (int64_t i = 0; i < std::ssize(turns); ++i) {
    Tensors& own = turns[i].part<Sample>().outputs = outputs;
    for (size_t j = 0; j < own.size() && rows > 1; ++j) {
      if (own[j].rank() == 0 || own[j].dim(0) != rows) fail("an output has no row for each sample");
      own[j] = row_of(own[j], i);
    }
  }
  for (const Turn& turn : turns) turn.order->post({.part = turn.index, .is_last = true});
} catch (const std::exception&) {
  if (turns.size() == 1) return turns[0].order->fail(std::current_exception());
  // One client's mistake, such as an index out of range, must not fail the others.
  for (const Turn& turn : turns) {
    if (!turn.order->is_dropped()) run({&turn, 1});
  }
}

void Batcher::work() const {
  Metrics& metrics = queue_.metrics();
  while (!queue_.is_closed()) {
    const Sample* first = nullptr;
    const std::vector<Turn> turns = queue_.take(batch_size_, true, [&](const Part& part) {
      const auto& sample = static_cast<const Sample&>(part);
      if (first == nullptr) first = &sample;
      return std::ranges::equal(
          first->inputs, sample.inputs,
          [&](const Tensor& a, const Tensor& b) { return may_share(a, b, sharing_); });
    });
    if (turns.empty()) continue;
    metrics.samples += metrics.running = std::ssize(turns);
    ++metrics.batches;
    run(turns);
    metrics.running = 0;
  }
}

}  // namespace impel::serve
