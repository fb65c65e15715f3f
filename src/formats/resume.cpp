#include "formats/resume.h"

#include <algorithm>
#include <charconv>

#include "formats/checkpoint_json.h"
#include "formats/checksum.h"
#include "formats/pieces.h"
#include "formats/safetensors_io.h"

namespace impel {
namespace resume {
namespace {

constexpr std::string_view kStatePrefix = "state-";

struct Seal {
  int64_t bytes = 0;
  std::string checksum;

  bool operator==(const Seal&) const = default;
};

// It holds numbers rather than names, so it can point nowhere else.
struct Manifest {
  int64_t generation = 0;
  std::vector<Seal> seals;  // Of each rank's file.

  bool operator==(const Manifest&) const = default;
};

Path manifest_path(const Path& folder) { return folder_of(folder) / "manifest.json"; }

Path state_path(const Path& folder, int64_t generation, size_t rank) {
  return folder_of(folder) / fmt::format("{}{:06}{}.safetensors", kStatePrefix, generation,
                                         rank == 0 ? "" : fmt::format("-rank-{}", rank));
}

// Committed or not, each with its generation, in rising order.
std::multimap<int64_t, Path> state_files(const Path& folder) {
  std::multimap<int64_t, Path> files;
  if (!is_folder(folder_of(folder))) return files;
  for (const Path& path : list_folder(folder_of(folder))) {
    const std::string name = path.filename().string();
    if (!name.starts_with(kStatePrefix)) continue;
    const auto number_after = [&](size_t dash) {
      uint32_t number = 0;
      std::from_chars(name.data() + dash + 1, name.data() + name.size(), number);
      return number;
    };
    const size_t first = name.find('-');
    const size_t last = name.rfind('-');
    const int64_t generation = number_after(first);
    if (path == state_path(folder, generation, last == first ? 0 : number_after(last))) {
      files.emplace(generation, path);
    }
  }
  return files;
}

int64_t last_generation(const Path& folder) {
  const auto files = state_files(folder);
  return files.empty() ? 0 : files.rbegin()->first;
}

Seal seal_of(const MappedFile& state) {
  return {std::ssize(state.bytes()), fmt::format("{:016x}", checksum(state))};
}

Seal read_seal(const Json& json, const Path& path) {
  return {count_in(json, "bytes", path),
          member(json, "checksum", Json::value_t::string, path.string()).get<std::string>()};
}

std::optional<Manifest> read_manifest(const Path& folder) {
  const Path path = manifest_path(folder);
  // Only the first generation is ever written before there is a manifest.
  const int64_t last = last_generation(folder);
  if (!path_exists(path)) {
    if (last <= 1) return std::nullopt;
    fail("{}: is missing, so the resume state is damaged", path.string());
  }
  const Json json = read_versioned_json(path);
  if (json.contains("discarded")) return std::nullopt;
  Manifest manifest{count_in(json, "generation", path)};
  manifest.seals.push_back(read_seal(json, path));
  if (!json.contains("other_ranks")) return manifest;
  for (const Json& seal : member(json, "other_ranks", Json::value_t::array, path.string())) {
    manifest.seals.push_back(read_seal(seal, path));
  }
  return manifest;
}

void write_manifest(const Path& folder, Json json) {
  json["format_version"] = kFormatVersion;
  write_file(manifest_path(folder), to_text(json, manifest_path(folder)));
}

TensorFile read_part(const Path& path, const Seal& expected) {
  if (!path_exists(path)) fail("{}: is missing, so the resume state is damaged", path.string());
  const auto file = std::make_shared<MappedFile>(path);
  const Seal found = seal_of(*file);
  if (found.bytes != expected.bytes) {
    fail("{}: is damaged: it has {} bytes, but manifest.json records {}", path.string(),
         found.bytes, expected.bytes);
  }
  if (found.checksum != expected.checksum) {
    fail("{}: is damaged: its checksum is not the one in manifest.json", path.string());
  }
  return read_safetensors(file);
}

TensorFile read_state(const Path& folder, const Manifest& manifest) {
  std::vector<TensorFile> parts;
  parts.reserve(manifest.seals.size());
  for (const Seal& seal : manifest.seals) {
    parts.push_back(read_part(state_path(folder, manifest.generation, parts.size()), seal));
  }
  return join_pieces(parts, folder_of(folder).string());
}

// 0 if nothing has been committed, and nothing if the manifest is damaged.
std::optional<int64_t> committed_generation(const Path& folder) {
  try {
    const std::optional<Manifest> manifest = read_manifest(folder);
    if (!manifest) return 0;
    if (!path_exists(state_path(folder, manifest->generation, 0))) return std::nullopt;
    return manifest->generation;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Generations are counted from 1, so keeping 0 keeps none.
void remove_states(const Path& folder, int64_t keep) {
  for (const auto& [generation, path] : state_files(folder)) {
    if (generation != keep) remove_file(path);
  }
}

}  // namespace

Path folder_of(const Path& folder) { return folder / "resume"; }

bool exists(const Path& folder) { return committed_generation(folder) != 0; }

int64_t tidy(const Path& folder) {
  const std::optional<int64_t> committed = committed_generation(folder);
  // If nothing says which state is the good one, all stay until the next commit.
  if (!committed) return last_generation(folder);
  remove_states(folder, *committed);
  return *committed;
}

void commit(const Path& folder, const TensorFile& part, const ProcessGroup& group,
            int64_t& generation) {
  if (group.rank() == 0) create_folder(folder_of(folder));
  const int64_t next = std::stoll(group.exchange(std::to_string(generation + 1))[0]);
  const Path path = state_path(folder, next, group.rank());
  save_safetensors(path, part);
  const Seal own = seal_of(MappedFile(path));
  const std::vector<std::string> seals =
      group.exchange(Json{{"bytes", own.bytes}, {"checksum", own.checksum}}.dump());
  if (group.rank() > 0) return;

  Json manifest = Json::parse(seals[0]);
  manifest["generation"] = next;
  for (const std::string& seal : std::span(seals).subspan(1)) {
    manifest["other_ranks"].push_back(Json::parse(seal));
  }
  try {
    write_manifest(folder, manifest);
  } catch (const Error&) {
    // The rename may have been made and only the sync failed, so these files are never rewritten.
    if (path_exists(manifest_path(folder))) generation = next;
    throw;
  }
  generation = next;
  remove_states(folder, next);
}

void discard(const Path& folder) {
  if (!is_folder(folder_of(folder))) return;
  // Removing either file first would, after a kill, look like damage.
  write_manifest(folder, {{"discarded", true}});
  remove_states(folder, 0);
  remove_file(manifest_path(folder));
  if (list_folder(folder_of(folder)).empty()) remove_file(folder_of(folder));
}

}  // namespace resume

std::optional<TensorFile> load_resume_state(const Path& folder) {
  while (const std::optional<resume::Manifest> manifest = resume::read_manifest(folder)) {
    try {
      return resume::read_state(folder, *manifest);
    } catch (const Error&) {
      // It is no damage if a writer has meanwhile committed the next generation.
      if (resume::read_manifest(folder) == manifest) throw;
    }
  }
  return std::nullopt;
}

}  // namespace impel
