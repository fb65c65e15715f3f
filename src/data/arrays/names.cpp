#include "data/arrays/names.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/format.h"
#include "data/arrays/npz.h"
#include "data/arrays/sets.h"

namespace impel {
namespace {

using Spelling = std::pair<std::string_view, ArraySet>;

constexpr auto kSetWords = std::to_array<Spelling>({
    {"train", ArraySet::Train},
    {"training", ArraySet::Train},
    {"val", ArraySet::Validation},
    {"valid", ArraySet::Validation},
    {"validation", ArraySet::Validation},
    {"dev", ArraySet::Validation},
    {"test", ArraySet::Test},
    {"testing", ArraySet::Test},
});
constexpr auto kInputWords =
    std::to_array<std::string_view>({"x", "input", "image", "img", "feature", "data"});
constexpr auto kTargetWords = std::to_array<std::string_view>({"y", "target", "label", "mask"});

// "KMNIST-train_Imgs" is kmnist, train, imgs.
std::vector<std::string> lower_case_words(std::string_view name) {
  std::vector<std::string> words(1);
  for (const unsigned char c : lower_case(name)) {
    if (std::isalnum(c) != 0) {
      words.back() += static_cast<char>(c);
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

ArrayRole role_of(std::string_view word) {
  if (word.ends_with('s')) word.remove_suffix(1);
  if (std::ranges::count(kInputWords, word) > 0) return ArrayRole::Input;
  return std::ranges::count(kTargetWords, word) > 0 ? ArrayRole::Target : ArrayRole::None;
}

// Takes a set's name from `word` if it is all of it, or is joined to a role as in "trainx".
std::optional<ArraySet> take_set(std::string_view& word) {
  for (const auto& [spelling, set] : kSetWords) {
    if (!word.starts_with(spelling) && !word.ends_with(spelling)) continue;
    const std::string_view rest = word.substr(word.starts_with(spelling) ? spelling.size() : 0,
                                              word.size() - spelling.size());
    if (!rest.empty() && role_of(rest) == ArrayRole::None) continue;
    word = rest;
    return set;
  }
  return std::nullopt;
}

// Any word may name the set. The last of the others names the role, so "label_names" has none.
void read_name(std::string_view name, FoundArray& array) {
  array.role = ArrayRole::None;
  for (const std::string& whole : lower_case_words(name)) {
    std::string_view word = whole;
    array.set = take_set(word).value_or(array.set);
    if (!word.empty()) array.role = role_of(word);
  }
}

bool has_extension(const Path& path, const std::string& extension) {
  return lower_case_words(path.extension().string()) == std::vector{extension};
}

bool is_named_as_arrays(const Path& path) {
  return has_extension(path, "npy") || has_extension(path, "npz");
}

std::vector<Path> array_files_in(const Path& folder) {
  std::vector<Path> files = list_folder(folder);
  std::erase_if(files, [](const Path& file) {
    return !is_named_as_arrays(file) || file.filename().string().starts_with('.') ||
           is_folder(file);
  });
  return files;
}

FoundArray named_by_file(const Path& file) {
  FoundArray array{.file = file};
  read_name(file.stem().string(), array);
  return array;
}

std::vector<FoundArray> arrays_in_archive(const Path& file) {
  const std::vector<std::string> names = NpzFile(file).names();
  const bool is_pair = names == std::vector<std::string>{"arr_0", "arr_1"};
  std::vector<FoundArray> arrays;
  for (const std::string& name : names) {
    FoundArray& array = arrays.emplace_back(named_by_file(file));
    const ArrayRole role_of_file = array.role;
    array.entry = name;
    read_name(name, array);
    if (is_pair) array.role = name == "arr_0" ? ArrayRole::Input : ArrayRole::Target;
    // As in labels.npz, whose one array is "arr_0" or "data".
    if (names.size() == 1 && role_of_file != ArrayRole::None) array.role = role_of_file;
  }
  return arrays;
}

std::vector<FoundArray> with_targets_beside(const Path& file) {
  FoundArray input = named_by_file(file);
  if (input.role == ArrayRole::Target && is_file(file)) {
    fail("{}: is named as targets; give the inputs' file or the folder", file.string());
  }
  static_cast<void>(input.read());  // That it is absent or damaged matters more than its partner.
  const bool has_partner = input.role == ArrayRole::Input;
  std::vector<FoundArray> arrays{input};
  if (!has_partner) return arrays;
  for (const Path& other : array_files_in(file.has_parent_path() ? file.parent_path() : ".")) {
    const FoundArray array = named_by_file(other);
    if (has_extension(other, "npy") && array.set == input.set && array.role == ArrayRole::Target) {
      arrays.push_back(array);
    }
  }
  return arrays;
}

std::vector<FoundArray> arrays_at(const Path& path) {
  if (!is_folder(path)) {
    return has_extension(path, "npy") ? with_targets_beside(path) : arrays_in_archive(path);
  }
  std::vector<FoundArray> arrays;
  for (const Path& file : array_files_in(path)) {
    if (has_extension(file, "npy")) {
      arrays.push_back(named_by_file(file));
    } else {
      std::ranges::copy(arrays_in_archive(file), std::back_inserter(arrays));
    }
  }
  return arrays;
}

std::vector<FoundArray> arrays_in_memory(const NamedArrays& given) {
  std::vector<FoundArray> arrays;
  for (const auto& [name, tensor] : given) {
    if (!tensor.defined()) fail("the array '{}' is undefined", name);
    read_name(name, arrays.emplace_back(FoundArray{kArraysInMemory, name, tensor}));
  }
  return arrays;
}

}  // namespace

NpyArray FoundArray::read() const {
  if (tensor.defined()) return {fmt::format("the array '{}'", entry.value()), tensor};
  return entry ? NpzFile(file).read(*entry) : NpyArray::map(file);
}

ArrayCatalogue::ArrayCatalogue(const Path& path) : ArrayCatalogue(path, arrays_at(path)) {}

ArrayCatalogue::ArrayCatalogue(const NamedArrays& arrays)
    : ArrayCatalogue(kArraysInMemory, arrays_in_memory(arrays)) {}

ArrayCatalogue::ArrayCatalogue(Path path, std::vector<FoundArray> arrays)
    : path_(std::move(path)), arrays_(std::move(arrays)) {
  if (arrays_.empty()) fail("{}: holds no NumPy arrays", path_.string());
  if (arrays_.size() == 1 && arrays_[0].role == ArrayRole::None) arrays_[0].role = ArrayRole::Input;
}

const FoundArray* ArrayCatalogue::find(ArraySet set, ArrayRole role) const {
  const FoundArray* found = nullptr;
  for (const FoundArray& array : arrays_) {
    if (array.set != set || array.role != role) continue;
    if (found != nullptr) {
      fail("{}: both '{}' and '{}' are named as {}; keep one", path_.string(), label_of(*found),
           label_of(array), role == ArrayRole::Input ? "inputs" : "targets");
    }
    found = &array;
  }
  return found;
}

void ArrayCatalogue::fail_for(std::string_view missing) const {
  constexpr size_t kShown = 12;
  std::vector<std::string> labels;
  labels.reserve(arrays_.size());
  for (const FoundArray& array : arrays_) labels.push_back(label_of(array));
  fail(
      "{}: has no {} among {}. Name the arrays x and y, images and labels or masks, or features "
      "and targets, with train, val or test before or after if there are several sets.",
      path_.string(), missing, first_few(labels, kShown));
}

std::string ArrayCatalogue::label_of(const FoundArray& array) const {
  std::string file = array.file.filename().string();
  if (!array.entry) return file;
  return array.file == path_ ? *array.entry : file + ":" + *array.entry;
}

bool holds_arrays(const Path& path) {
  return is_folder(path) ? !array_files_in(path).empty() : is_named_as_arrays(path);
}

}  // namespace impel
