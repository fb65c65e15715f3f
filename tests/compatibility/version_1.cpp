// A program written against the first release, and the checkpoint that it left in mid-training.
// Neither may be changed: if this fails, Impel has broken a promise.
//
// Usage: version_1 stop FOLDER          made the checkpoint
//        version_1 resume FOLDER COPY   goes on from it
#include <impel/impel.h>

#include <cmath>
#include <cstdio>

using namespace impel;

namespace {

constexpr int64_t kStoppedAt = 6;

struct Net : nn::Layer {
  nn::Linear input{2, 8};
  nn::BatchNorm norm{8};
  nn::Dropout dropout{0.25};
  nn::Linear head{8, 2};

  void visit(nn::Visitor& visitor) override {
    visitor.child("input", input);
    visitor.child("norm", norm);
    visitor.child("dropout", dropout);
    visitor.child("head", head);
  }
  Tensor forward(const Tensor& x) const override { return head(dropout(tanh(norm(input(x))))); }
};

// Whole numbers over eight, so that every machine has the same bits.
DatasetPtr points(int first, int count) {
  std::vector<std::vector<float>> inputs;
  std::vector<int64_t> labels;
  for (int i = first; i < first + count; ++i) {
    const int x = i * 7 % 17 - 8;
    const int y = i * 5 % 13 - 6;
    inputs.push_back({static_cast<float>(x) / 8, static_cast<float>(y) / 8});
    labels.push_back(x > y ? 1 : 0);
  }
  return make_dataset(inputs, labels);
}

TrainResult train_in(const std::filesystem::path& folder, bool stop) {
  manual_seed(1);
  Net model;
  nn::AdamW optimizer(model.parameters(),
                      {.learning_rate = 0.05, .schedule = nn::cosine_schedule(12)});
  const Task task{.loss = nn::cross_entropy_loss, .metrics = {accuracy()}};
  TrainOptions options{.epochs = 3, .batch_size = 8, .seed = 2, .keep_best = false};
  options.execution.device = "cpu";
  options.checkpoint.folder = folder;
  options.checkpoint.resume = !folder.empty();
  options.checkpoint.description.labels = {"below", "above"};
  int64_t steps = 0;
  options.on_step = [&](const Progress& progress) { steps = progress.step; };
  options.cancelled = [&] { return stop && steps == kStoppedAt; };
  return train(model, optimizer, task, {points(0, 32), points(32, 8)}, options);
}

bool resumes(const std::filesystem::path& folder, const std::filesystem::path& copy) {
  std::filesystem::remove_all(copy);
  std::filesystem::copy(folder, copy, std::filesystem::copy_options::recursive);
  const SavedModel saved = load_model(copy);
  const TrainResult got = train_in(copy, false);
  const TrainResult want = train_in({}, false);
  std::printf("resumed to a loss of %.6f, and unbroken %.6f\n", got.train_loss, want.train_loss);
  return saved.labels == std::vector<std::string>{"below", "above"} &&
         saved.weights.at("head.weight").shape() == Shape{2, 8} &&
         got.plan.steps_done == kStoppedAt && got.history.size() == 3 &&
         std::abs(got.train_loss - want.train_loss) < 1e-5;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "stop") {
    return train_in(words[1], true).steps == kStoppedAt ? 0 : 1;
  }
  return words.size() == 3 && words[0] == "resume" && resumes(words[1], words[2]) ? 0 : 1;
}
