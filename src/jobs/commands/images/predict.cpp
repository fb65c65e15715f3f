// Labels or embeds pictures and arrays, a batch at a time.
#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "data/arrays/sets.h"
#include "data/pictures/labelled.h"
#include "data/pictures/work.h"
#include "jobs/commands/images/classifier.h"
#include "jobs/commands/images/jobs.h"
#include "jobs/running.h"

namespace impel {
namespace {

// One input as the model takes it, or why it cannot be.
struct Prepared {
  DType dtype = DType::U8;
  std::vector<std::byte> bytes;
  std::optional<Error> error;
};

// One call's inputs, on their way through the model.
class Labelling {
 public:
  Labelling(const PredictJob& job, Classifier classifier, std::vector<Input> inputs,
            const OnPrediction& on_prediction)
      : job_(job),
        on_prediction_(on_prediction),
        batch_size_(batch_size_of(job.options)),
        classifier_(std::move(classifier)),
        inputs_(std::move(inputs)) {
    const DType usual = classifier_.standardizer.dtype;
    if (!inputs_.empty()) classifier_.expect(inputs_.front().arrays, job_.image);
    if (classifier_.standardizer.dtype != usual && job_.on_notice) {
      job_.on_notice("the arrays go to the model as they are; only uint8 is prepared as pixels");
    }
    for (const Input& input : inputs_) check(input);
  }

  // `kept` has a function for each scale that inputs may be on.
  void run(Seat& seat, std::map<DType, Compiled<Tensor>>& kept) {
    const int64_t samples = std::ssize(inputs_);
    const CompileOptions& options =
        seat.take([&](const CompileOptions& candidate) { return plan(samples, candidate); });
    const UseDevice host(host_of(options.device.value()));
    const Compiled<Tensor>& forward =
        kept.emplace(classifier_.standardizer.dtype,
                     compiled(packing(options, samples / batch_size_)))
            .first->second;

    for (std::span<const Input> rest(inputs_); !rest.empty();) {
      check_cancelled(job_.options);
      const auto part = rest.first(std::min<size_t>(batch_size_, rest.size()));
      rest = rest.subspan(part.size());
      std::vector<Prepared> prepared(part.size());
      pictures::for_each_item(options.device.value().threads(), std::ssize(part),
                              [&](int64_t i) { prepared[i] = try_preparing(part[i]); });
      for (size_t i = 0; i < part.size(); ++i) add(part[i], prepared[i], forward);
    }
    flush(forward);
  }

 private:
  void check(const Input& input) {
    if (!input.arrays) return classifier_.check_files(job_.model);
    if (input.sample > 0) return;
    classifier_.check_arrays(input.arrays->fields().front(), input.name);
    gains_[input.arrays.get()] =
        classifier_.gain_for(*input.arrays, has_16_bit_inputs(*input.arrays));
  }

  [[nodiscard]] TensorType batch_type(DType dtype, int64_t samples) const {
    return batch_types({{dtype, classifier_.input}}, samples).front();
  }

  [[nodiscard]] Compiled<Tensor> compiled(const CompileOptions& options) const {
    return compile([classifier = classifier_](
                       const Tensors& inputs) { return classifier.outputs_for(inputs); },
                   options);
  }

  [[nodiscard]] Workload plan(int64_t samples, const CompileOptions& options) const {
    const TensorType batch =
        batch_type(classifier_.standardizer.dtype, std::clamp<int64_t>(samples, 1, batch_size_));
    const ProgramInfo program = compiled(options).plan({batch});
    return {{{program, ceil_div(samples, batch_size_), batch.bytes(),
              program.argument_bytes - batch.bytes()}}};
  }

  [[nodiscard]] Prepared to_planes(const Picture& picture) const {
    Prepared prepared{std::holds_alternative<Image>(picture) ? DType::U8 : DType::F32};
    prepared.bytes.resize(batch_type(prepared.dtype, 1).bytes());
    write_planes(picture, prepared.dtype, prepared.bytes);
    return prepared;
  }

  [[nodiscard]] Prepared prepare_array(const Input& input) const {
    const Tensor sample = input.read_array();
    if (!classifier_.resizes)
      return {sample.dtype(), {sample.bytes().begin(), sample.bytes().end()}};
    const Preprocessing preprocessing = classifier_.preprocessing();
    const Piece piece = as_piece(from_planes(sample));
    Picture picture =
        render(piece, central_view(piece.whole, preprocessing), preprocessing.channels);
    if (DeepImage* deep = std::get_if<DeepImage>(&picture)) {
      const float gain = gains_.at(input.arrays.get());
      for (float& value : deep->pixels) value *= gain;
    }
    return to_planes(picture);
  }

  [[nodiscard]] Prepared try_preparing(const Input& input) const try {
    if (input.arrays) return prepare_array(input);
    return to_planes(pictures::read_prepared(input.name, classifier_.preprocessing()));
  } catch (const Error& error) {
    return {.error = error};
  }

  void add(const Input& input, const Prepared& prepared, const Compiled<Tensor>& forward) {
    if (prepared.error) return pass_over(job_, *prepared.error);
    if (prepared.dtype != batch_.dtype) flush(forward);
    batch_.dtype = prepared.dtype;
    batch_.bytes.insert(batch_.bytes.end(), prepared.bytes.begin(), prepared.bytes.end());
    names_.push_back(input.name);
    if (std::ssize(names_) == batch_size_) flush(forward);
  }

  void flush(const Compiled<Tensor>& forward) {
    if (names_.empty()) return;
    const TensorType type = batch_type(batch_.dtype, std::ssize(names_));
    const std::vector<float> all = forward(Tensor::from_bytes(type, batch_.bytes)).to_vector();
    const size_t width = all.size() / names_.size();
    for (size_t i = 0; i < names_.size(); ++i) {
      Prediction prediction = classifier_.prediction_of(std::span(all).subspan(i * width, width));
      prediction.input = names_[i];
      on_prediction_(prediction);
    }
    names_.clear();
    batch_.bytes.clear();
  }

  const PredictJob& job_;
  const OnPrediction& on_prediction_;
  int64_t batch_size_;
  Classifier classifier_;
  std::vector<Input> inputs_;
  std::map<const Dataset*, float> gains_;
  std::vector<std::string> names_;
  Prepared batch_;
};

class LabelPredictor final : public Predictor {
 public:
  explicit LabelPredictor(const PredictJob& job)
      : job_(job),
        classifier_(classifier_for(job.model, job.image, job.labels, job.hub, job.on_notice)) {
    classifier_.prepare_to_predict(job.embed, job.model);
  }

  void run(const PredictInputs& inputs, Seat& seat, const OnPrediction& on_prediction) override {
    Labelling(job_, classifier_, find_inputs(inputs, job_), on_prediction).run(seat, kept_);
  }

 private:
  const PredictJob& job_;
  Classifier classifier_;
  std::map<DType, Compiled<Tensor>> kept_;
};

}  // namespace

std::unique_ptr<Predictor> label_predictor(const PredictJob& job) {
  return std::make_unique<LabelPredictor>(job);
}

}  // namespace impel
