#include "arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <map>
#include <set>
#include <span>

#include "commands.h"
#include "console.h"
#include "impel/commands.h"
#include "launcher.h"

namespace impel::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  impel train cnn --data /usr/share/datasets/fashion-mnist --epochs 3 --out runs/fashion
  impel eval runs/fashion --data /usr/share/datasets/fashion-mnist
  impel predict runs/fashion shirt.png photos/
  impel bench cnn

'impel COMMAND --help' lists a command's options.)";

struct HelpFormat : CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    std::string text = Formatter::make_option_opts(option);
    // A flag's own placeholder shows whether it takes several values.
    const size_t dots = text.find(" ...");
    if (!option->get_positional() && dots != std::string::npos) text.erase(dots, 4);
    return text + ' ';  // The manual page knows the description by the two spaces before it.
  }
};

const Command* first_command_in(std::span<const std::string> words) {
  for (const std::string_view word : words) {
    for (const Command* command : kCommands) {
      if (word == command->name) return command;
    }
  }
  return nullptr;
}

// A misspelt flag also leaves a required one missing, and is the better thing to name.
std::string explain(const CLI::App& app, const CLI::ParseError& error, std::string_view first) {
  const std::vector<CLI::App*> commands = app.get_subcommands();
  if (!commands.empty() && first != commands.front()->get_name()) {
    return fmt::format(
        "'{}' stands before the command, which must come first. See 'impel {} --help'.", first,
        commands.front()->get_name());
  }
  std::vector<std::string> unknown = app.remaining(true);
  std::erase(unknown, "--");
  const std::string cause = unknown.empty()
                                ? error.what()
                                : fmt::format("unknown {} '{}'",
                                              unknown.front().starts_with('-') ? "option"
                                              : commands.empty()               ? "command"
                                                                               : "argument",
                                              unknown.front());
  return fmt::format("{}. See 'impel {}--help'.", cause,
                     commands.empty() ? "" : commands.front()->get_name() + " ");
}

[[noreturn]] void ask_for_a_command() {
  std::string names;
  for (const Command* command : kCommands) {
    names += names.empty() ? "" : command == kCommands.back() ? " or " : ", ";
    names += command->name;
  }
  throw Error(fmt::format("give a command: {}. See 'impel --help'.", names));
}

}  // namespace

// CLI11 would read "010" as octal, and wrap or clamp what does not fit.
template <class T>
T parse_number(const char* option, const std::string& text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) {
    throw Error(fmt::format("{}: {} is out of range", option, text));
  }
  if (error != std::errc{} || end != text.data() + text.size()) {
    const char* kind = std::is_floating_point_v<T> ? "a number"
                       : std::is_signed_v<T>       ? "a whole number"
                                                   : "a whole number from 0 up";
    throw Error(fmt::format("{}: '{}' is not {}", option, text, kind));
  }
  return value;
}

template int parse_number(const char*, const std::string&);
template int64_t parse_number(const char*, const std::string&);
template uint64_t parse_number(const char*, const std::string&);
template double parse_number(const char*, const std::string&);

struct Arguments::Parser {
  struct Setter {
    Take take;
    bool takes_many = false;
  };

  std::vector<std::string> words;
  std::map<std::string, Setter> setters;
  std::set<std::string> set;
  CLI::App app{"Impel trains and runs neural networks.", "impel"};
  const Command* command = nullptr;
  CLI::App* options = nullptr;  // The command's.
  CLI::Option* last = nullptr;
};

Arguments::Arguments(int argc, const char* const* argv) : parser_(std::make_unique<Parser>()) {
  for (const char* word : std::span(argv, argc)) {
    parser_->words.emplace_back(word == kShieldedColon ? ":" : word);
  }
  parser_->command = first_command_in(std::span(parser_->words).subspan(std::min(argc, 1)));
  CLI::App& app = parser_->app;
  app.footer(kExamples)->require_subcommand(0, 1);
  app.formatter(std::make_shared<HelpFormat>())->get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.set_version_flag("--version", fmt::format("impel {}", version()));
  for (const Command* command : kCommands) {
    CLI::App* options = app.add_subcommand(command->name, command->summary);
    if (command == parser_->command) parser_->options = options->footer(command->examples);
  }
}

Arguments::Arguments(const char* command) : Arguments(2, std::array{"impel", command}.data()) {}

Arguments::~Arguments() = default;

std::vector<std::string> Arguments::words() const {
  return {parser_->words.begin() + 1, parser_->words.end()};
}

const Command* Arguments::command() const { return parser_->command; }

bool Arguments::parse() {
  std::vector<const char*> words;
  for (const std::string& word : parser_->words) words.push_back(word.c_str());
  try {
    parser_->app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::Success& request) {
    if (!is_silent()) parser_->app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    throw Error(explain(parser_->app, error, words.size() > 1 ? words[1] : ""));
  }
  if (parser_->app.get_subcommands().empty()) ask_for_a_command();
  return true;
}

void Arguments::set(const std::string& name, const std::vector<std::string>& values) {
  const auto& [take, takes_many] = parser_->setters.at(name);
  if (!takes_many && values.size() != 1) {
    throw Error(fmt::format("{} takes one value, not {}", name, values.size()));
  }
  const bool is_flag = takes_a_value(name) == false;
  if (is_flag && values[0] == "false") return;
  if (is_flag && values[0] != "true") {
    throw Error(fmt::format("{} is true or false, not '{}'", name, values[0]));
  }
  parser_->set.insert(name);
  for (const std::string& value : values) {
    take(value);
    if (name[0] == '-') parser_->words.push_back(name);
    if (!is_flag) parser_->words.push_back(value);
  }
}

bool Arguments::given(const char* name) const {
  return parser_->set.contains(name) || parser_->options->count(name) > 0;
}

std::vector<std::string> Arguments::names() const {
  std::vector<std::string> all;
  for (const auto& [name, setter] : parser_->setters) all.push_back(name);
  return all;
}

std::optional<bool> Arguments::takes_a_value(const std::string& name) const {
  const CLI::Option* const option = parser_->options->get_option_no_throw(name);
  if (option == nullptr) return std::nullopt;
  return option->get_items_expected_max() > 0;
}

void Arguments::heading(const char* text) { parser_->options->option_defaults()->group(text); }

void Arguments::required() { parser_->last->required(); }

void Arguments::flag(const char* name, bool& value, const std::string& help) {
  parser_->setters[name] = {[&value](const std::string&) { value = true; }};
  parser_->last = parser_->options->add_flag(name, value, help);
}

void Arguments::action(const char* name, const std::string& help,
                       const std::function<void()>& act) {
  parser_->setters[name] = {[act](const std::string&) { act(); }};
  parser_->last = parser_->options->add_flag_callback(name, act, help);
}

Arguments& Arguments::add(const char* name, const char* placeholder, const std::string& help,
                          const Take& take) {
  // An empty value is most likely a shell variable that was never set.
  const auto checked = [=](const std::string& value) {
    if (value.empty()) throw Error(fmt::format("{} is empty", name));
    take(value);
  };
  parser_->setters[name] = {checked};
  parser_->last = parser_->options->add_option_function<std::string>(name, checked, help)
                      ->type_name(placeholder)
                      ->multi_option_policy(name[0] == '-' ? CLI::MultiOptionPolicy::TakeLast
                                                           : CLI::MultiOptionPolicy::Throw);
  return *this;
}

void Arguments::repeated(const char* name, const char* placeholder,
                         std::vector<std::string>& values, const std::string& help) {
  // Bound to the list itself, CLI11 would take "[a,b]" for two values.
  const auto take = [&values](const std::string& value) { values.push_back(value); };
  parser_->setters[name] = {take, true};
  parser_->last = parser_->options->add_option_function<std::string>(name, take, help)
                      ->type_name(placeholder)
                      ->trigger_on_parse();
}

Arguments& Arguments::add_each(const char* name, const char* placeholder, const std::string& help,
                               const Take& take) {
  const auto each = [take](const std::vector<std::string>& values) {
    for (const std::string& value : values) take(value);
  };
  parser_->setters[name] = {take, true};
  parser_->last = parser_->options->add_option_function<std::vector<std::string>>(name, each, help)
                      ->type_name(placeholder);
  if (name[0] == '-') parser_->last->delimiter(',')->allow_extra_args(false);
  return *this;
}

}  // namespace impel::cli
