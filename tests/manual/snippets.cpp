// The manual's C++, with what each snippet takes for granted. A snippet that throws fails the test.
//
// simulator_1.inc is left out: it is a case of tests/simulator.
#include <impel/impel.h>

#include <fstream>
#include <iostream>

using namespace impel;

namespace {

#include "formats_2.inc"
#include "nn_2.inc"

struct Net : nn::Layer {
  nn::Linear layer{2, 2};

  void visit(nn::Visitor& visitor) override { visitor.child("layer", layer); }
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return layer(x); }
  [[nodiscard]] Tensor score(const Tensor& ids) const {
    return cast(ids, DType::F32) * sum(layer.bias);
  }
  [[nodiscard]] Tensor score(const Tensor& a, const Tensor& b) const { return layer(a + b); }
};

Split data_of(const Shape& inputs) {
  return hold_out(make_dataset({normal(inputs), random_integers({inputs[0]}, 0, 2)}));
}

// What most pages mean by these names.
struct Usual {
  Net model;
  nn::AdamW optimizer{model.parameters()};
  Task task;
  Split data = data_of({20, 2});
  TrainOptions options;
  Tensor x = normal({4, 2});
  Tensor labels = zeros({4}, DType::I64);
};

void readme() {
  const Tensor images = normal({4, 784});
  const Tensor labels = arange(4);
#include "README_1.inc"
}

void files() {
  const Tensor w = ones({2});
#include "arrays_1.inc"
#include "formats_1.inc"
  std::ignore = read_batch(Squares(), std::vector<int64_t>{3});
}

void tensors() {
#include "library_1.inc"
  Variable w(ones({3, 3}));
#include "library_2.inc"
#include "library_3.inc"
}

void layers() {
  {
    const Tensor x = normal({4, 784});
    const Tensor labels = arange(4);
#include "nn_1.inc"
  }
  const Tensor x = Block()(normal({2, 5, 64}));
  const Tensor& more = x;
  const Tensor lengths({5, 3}, {2});
  nn::Linear layer(2, 2);
#include "nn_3.inc"
#include "nn_4.inc"
}

struct Steps : Usual {
  void by_hand() {
    const auto loss_function = [&] { return cross_entropy(model(x), labels); };
#include "nn_5.inc"
#include "nn_6.inc"
    add(x, labels);
    update();
  }

  void on_ranks() {
#include "distributed_1.inc"
#include "distributed_2.inc"
    step(x, labels);
  }

  void in_bf16() {
    const auto function = [&](const Tensor& input) { return model(input); };
#include "precision_1.inc"
    step(x);
  }

  void in_fp16() {
#include "precision_2.inc"
    step(x, labels);
  }

  void with_checkpoints() {
#include "training_4.inc"
    train(model, optimizer, task, data, options);
  }
};

void trainer() {
  const std::vector<std::vector<float>> points(10, {1, 2});
  const std::vector<int64_t> labels(10, 1);
  const Tensor new_points = ones({3, 2});
#include "training_1.inc"
}

void tasks_and_schedules() {
  Net model;
  const Split data = hold_out(make_dataset({normal({9, 2}), normal({9, 2}), normal({9, 2})}));
#include "training_2.inc"
#include "training_3.inc"
  train(model, optimizer, task, data, options);
}

void commands() {
#include "embedding_1.inc"
#include "embedding_2.inc"
}

void loaded_writer() {
#include "embedding_3.inc"
}

void onnx_export() {
  nn::Conv2d layer(3, 2, 3);
  Net module;
#include "export_1.inc"
}

void onnx_tuning() {
  const Split data = data_of({10, 1, 16, 16});
#include "onnx_1.inc"
}

void onnx_on_pictures() {
#include "embedding_4.inc"
}

// It is compiled, but tests download nothing.
[[maybe_unused]] void downloading(const std::string& path_or_id) {
#include "hub_1.inc"
}

void picture_sets() {
#include "images_1.inc"
}

void vision_models() {
  const Split data = data_of({10, 1, 32, 32});
  const Tensor images = normal({2, 1, 32, 32});
#include "vision-models_1.inc"
}

void segmenting() {
  const Tensor scans = normal({2, 1, 16, 16});
#include "vision-models_2.inc"
}

void tables() {
#include "tables_1.inc"
}

void language_models() {
#include "language_1.inc"
}

void tokenizers() {
  const std::string question = "is it dull?";
  const std::string passage = "the plot is superb";
  int truncated = 0;
#include "tokenizers_1.inc"
  const std::vector<int32_t> prompt_ids{pair.ids[0]};
  auto next_token = [&, i = size_t{1}]() mutable {
    return i < pair.ids.size() ? std::optional(pair.ids[i++]) : std::nullopt;
  };
#include "tokenizers_2.inc"
  std::ifstream file("corpus.txt");
#include "tokenizers_3.inc"
}

}  // namespace

int main() {
  for (const auto page : {&Steps::on_ranks, &Steps::by_hand, &Steps::in_bf16, &Steps::in_fp16,
                          &Steps::with_checkpoints}) {
    (Steps().*page)();
  }
  for (const auto page : {readme, files, tensors, layers, trainer, tasks_and_schedules, commands,
                          loaded_writer, onnx_export, onnx_tuning, onnx_on_pictures, picture_sets,
                          vision_models, segmenting, tables, language_models, tokenizers}) {
    page();
  }
}
