// The command line's grammar. CLI11 is slow to compile, so it stays behind this header.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace impel::cli {

struct Command;

/// Throws `Error`, naming `option`, unless all of `text` is a `T`: int, int64_t, uint64_t or
/// double.
template <class T>
[[nodiscard]] T parse_number(const char* option, const std::string& text);

/// A command declares its options here, bound to its own variables, and then calls `parse`.
/// A name with no dashes, such as "MODEL", is an argument that is known by its position.
class Arguments {
 public:
  using Take = std::function<void(const std::string&)>;

  Arguments(int argc, const char* const* argv);
  /// For a `command` whose options are `set` rather than parsed.
  explicit Arguments(const char* command);
  ~Arguments();
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;

  /// All but the program's name.
  [[nodiscard]] std::vector<std::string> words() const;

  /// Null if none is named.
  [[nodiscard]] const Command* command() const;

  /// False if help or the version was asked for, and has been printed. Throws `Error` for wrong
  /// arguments.
  [[nodiscard]] bool parse();

  /// Gives an option, which must exist, its values just as they are: no comma divides one. A flag
  /// takes "true" or "false". Throws `Error` for wrong values.
  void set(const std::string& name, const std::vector<std::string>& values);

  /// Whether the option was set, or was on the command line.
  [[nodiscard]] bool given(const char* name) const;

  /// Of all the options that have been declared.
  [[nodiscard]] std::vector<std::string> names() const;

  /// Empty if there is no such option.
  [[nodiscard]] std::optional<bool> takes_a_value(const std::string& name) const;

  /// In the help, over the options that follow.
  void heading(const char* text);

  /// Makes the last option one that must be given.
  void required();

  void flag(const char* name, bool& value, const std::string& help);
  /// A flag that does something when it is met.
  void action(const char* name, const std::string& help, const std::function<void()>& act);

  /// An option with one value. If it is repeated, the last counts.
  Arguments& add(const char* name, const char* placeholder, const std::string& help,
                 const Take& take);

  /// One with any number: between commas, or all that are left if it is known by its position.
  Arguments& add_each(const char* name, const char* placeholder, const std::string& help,
                      const Take& take);

  /// One that may be given several times, whose values are taken as they are, even if empty.
  void repeated(const char* name, const char* placeholder, std::vector<std::string>& values,
                const std::string& help);

  template <class T>
  Arguments& text(const char* name, const char* placeholder, T& value, const std::string& help) {
    return add(name, placeholder, help, [&value](const std::string& word) { value = word; });
  }

  template <class T>
  void number(const char* name, const char* placeholder, T& value, const std::string& help) {
    add(name, placeholder, help,
        [name, &value](const std::string& word) { value = parse_number<T>(name, word); });
  }

  template <class T>
  void number(const char* name, const char* placeholder, std::optional<T>& value,
              const std::string& help) {
    add(name, placeholder, help,
        [name, &value](const std::string& word) { value = parse_number<T>(name, word); });
  }

  template <class T>
  Arguments& list(const char* name, const char* placeholder, std::vector<T>& values,
                  const std::string& help) {
    return add_each(name, placeholder, help,
                    [&values](const std::string& word) { values.emplace_back(word); });
  }

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace impel::cli
