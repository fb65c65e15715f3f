#include "training_flags.h"

#include <fmt/core.h>

#include "console.h"
#include "download.h"
#include "quantities.h"
#include "running.h"

namespace impel::cli {
namespace {

void add_data(Arguments& arguments, TrainJob& job) {
  arguments.heading("Data");
  arguments
      .text("--data", "PATH", job.data,
            "A file or a folder: pictures, arrays, a table, plain text or aligned files")
      .required();
  arguments.text("--val", "PATH", job.validation,
                 "Validation data. Default: the folder's own, or else a part held out");
  arguments.number("--classes", "N", job.classes, "Default: as many as the labels show");
  add_labels(arguments, job.labels);
  arguments.add_each("--class-weights", "W,W,...",
                     "What each class counts for in the loss, or 'balanced'",
                     [&job](const std::string& word) {
                       if (word == "balanced") {
                         job.balance_classes = true;
                       } else {
                         job.class_weights.push_back(parse_number<double>("--class-weights", word));
                       }
                     });
}

void add_images(Arguments& arguments, TrainJob& job) {
  ImageOptions& image = job.image;
  arguments.heading("Pictures, where what is not given follows the model and the data");
  arguments.number("--image-size", "PIXELS", image.size,
                   "The side of the model's input, or of unet's crops");
  arguments.number("--channels", "N", image.channels, "1 for grey, 3 for colour, 4 with alpha");
  arguments.add_each("--augment", "NAME,...",
                     "Any of crop, flip, flip-vertical, jitter and mixup, or none",
                     [&image](const std::string& name) {
                       if (!image.augment) image.augment.emplace();
                       image.augment->push_back(name);
                     });
  arguments.flag("--freeze", job.freeze, "Train only the head of a ResNet, a ViT or an ONNX model");
  add_onnx_options(arguments, image, false);
  arguments.list("--freeze-names", "PATTERN,...", job.frozen,
                 "Parameters to keep as they are, such as 'layer[12].*'");
  arguments.flag("--freeze-batch-norm", job.freeze_batch_norm, "Keep the running statistics");
}

void add_model(Arguments& arguments, TrainJob& job, nn::LoraOptions& lora) {
  arguments.heading("LoRA, for a trained language model or an ONNX model");
  arguments.number("--lora", "RANK", lora.rank, "Train only an adapter of this rank");
  arguments.number("--lora-alpha", "N", lora.alpha, "Default: twice the rank");
  arguments.number("--lora-dropout", "SHARE", lora.dropout, "Default: 0");
  arguments.list("--lora-targets", "NAME,...", lora.targets,
                 "Such as q_proj,v_proj. Default: every linear layer outside the head");
  arguments.flag("--merge", job.merge, "End with a whole model rather than an adapter");
  ModelSizes& sizes = job.sizes;
  arguments.heading("Sizes, for a built-in language model");
  arguments.text("--preset", "NAME", sizes.preset, "For transformer: small (default) or base");
  arguments.number("--layers", "N", sizes.layers, "In each stack");
  arguments.number("--width", "N", sizes.width, "Of the hidden states");
  arguments.number("--heads", "N", sizes.heads, "Of attention");
  arguments.number("--inner", "N", sizes.inner, "The width within the feed-forward layers");
  arguments.number("--dropout", "SHARE", sizes.dropout, "Of activations and attention weights");
  arguments.number("--vocabulary", "N", sizes.vocabulary, "The most byte-pair tokens to learn");
  arguments.text("--tokenizer", "MODEL", job.tokenizer, "Take this one's rather than learn any");
}

void add_updates(Arguments& arguments, TrainJob& job) {
  TrainOptions& run = job.options;
  arguments.heading("Training");
  arguments.number("--epochs", "N", run.epochs, "End after this many passes over the data");
  arguments.number("--steps", "N", run.steps, "End after this many updates");
  arguments.number("--batch-size", "N", run.batch_size,
                   "The samples in each update, over all ranks");
  arguments.number("--micro-batch-size", "N", run.micro_batch_size,
                   "Run at most this many samples at once, to save memory");
  add_memory(arguments, run.memory);
  arguments.text("--optimizer", "NAME", job.optimizer,
                 "adamw (default), sgd, or for large batches lamb or lars");
  arguments.number("--lr", "RATE", job.learning_rate, "The peak learning rate");
  arguments.text("--schedule", "NAME", job.schedule, "one-cycle, cosine, linear or constant");
  arguments.number("--warmup", "STEPS", job.warmup, "Steps of rising rate");
  arguments.number("--weight-decay", "RATE", job.weight_decay,
                   "Of the weights, for each unit of rate");
  arguments.number("--label-smoothing", "SHARE", job.label_smoothing,
                   "Spread over the other classes");
  arguments.number("--clip", "NORM", run.clip,
                   "Limit the gradients' global norm, or 0 for no limit");
  arguments.number("--seed", "N", run.seed, "Of the initial weights and the shuffling. Default: 0");
}

void add_keeping(Arguments& arguments, TrainJob& job) {
  TrainOptions& run = job.options;
  arguments.heading("Saving");
  arguments.number("--checkpoint-every", "STEPS", run.checkpoint.every,
                   "Save this often, as well as after each epoch");
  arguments.action("--no-report", "Write no report.html", [&job] { job.report = false; });
  arguments.text("--monitor", "NAME", run.monitor,
                 "What makes an epoch the best: loss, or a metric such as accuracy or f1");
  arguments.number("--patience", "EPOCHS", run.patience,
                   "Stop after this many epochs that are no better than the best");
  arguments.add("--keep", "WHICH", "Save the weights of the best (default) or the last epoch",
                [&run](const std::string& which) {
                  if (which != "best" && which != "last") {
                    throw Error(fmt::format("--keep: '{}' is neither best nor last", which));
                  }
                  run.keep_best = which == "best";
                });
}

}  // namespace

TrainingFlags::TrainingFlags(Arguments& arguments)
    : job{.hub = hub_options(ModelFiles::All), .on_notice = print_note}, arguments_(arguments) {
  arguments.text("MODEL", "", job.model, kAnyModel).required();
  add_data(arguments, job);
  add_text_options(arguments, job.text, true);
  add_images(arguments, job);
  add_updates(arguments, job);
  add_model(arguments, job, lora_);
  add_keeping(arguments, job);
}

void TrainingFlags::settle() {
  if (job.image.augment == std::vector<std::string>{"none"}) job.image.augment->clear();
  if (arguments_.given("--lora")) job.lora = lora_;
  for (const char* option : {"--lora-alpha", "--lora-dropout", "--lora-targets"}) {
    if (arguments_.given(option) && !job.lora) throw Error(fmt::format("{} needs --lora", option));
  }
}

}  // namespace impel::cli
