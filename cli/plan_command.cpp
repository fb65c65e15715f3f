#include "plan_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace impel::cli {
namespace {

// What train does not take, or is given anew.
constexpr std::array kDroppedFlags{"--compare", "--json"};
constexpr std::array kDroppedOptions{
    "--batch-size", "--budget",    "--by",   "--catalogue", "--deadline", "--gpu",     "--gpus",
    "--html",       "--kwh-price", "--mode", "--optimizer", "--ranks",    "--seq-len", "--shard"};

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./=:,+@").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return text + "'";
}

// Train takes a config by its folder.
std::string model_to_train(const std::filesystem::path& model) {
  if (model.filename() != "config.json") return model;
  return model.has_parent_path() ? model.parent_path() : ".";
}

}  // namespace

std::string train_command(const std::vector<std::string>& words, const PlanJob& job,
                          const PlanReport& report) {
  const Estimate& plan = report.estimate;
  if (job.mode != "train" || plan.ranks == 1 || !plan.fits) return "";
  std::string command =
      plan.machines > 1 ? fmt::format("mpirun -n {} impel train", plan.ranks) : "impel train";
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string name = words[i].substr(0, words[i].find('='));
    if (std::ranges::count(kDroppedOptions, name) > 0) {
      if (name == words[i]) ++i;
    } else if (std::ranges::count(kDroppedFlags, name) == 0) {
      command += " " + shell_word(words[i] == job.work.model ? model_to_train(words[i]) : words[i]);
    }
  }
  if (job.work.data.empty()) command += " --data DATA";
  if (job.length) command += fmt::format(" --max-length {}", *job.length);
  command += fmt::format(" --batch-size {} --optimizer {}", report.batch_size, report.optimizer);
  const bool on_cuda = !plan.is_local || plan.device.starts_with("cuda");
  if (plan.machines == 1)
    command += fmt::format(" --{} {}", on_cuda ? "gpus" : "ranks", plan.ranks);
  if (plan.ranks > plan.tensor_parallel)
    command += fmt::format(" --shard {}", name_of(plan.sharding));
  return command;
}

}  // namespace impel::cli
