#include "impel/checkpoint.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "formats/checksum.h"
#include "formats/scratch.h"

namespace impel::test {
namespace {

using testing::ElementsAre;

// Every part of a save tells which step made it. The description changes at every third.
std::map<std::string, Tensor> weights_at(int32_t step, int64_t size) {
  return {{"w", Tensor(std::vector<int32_t>(size, step), {size})}};
}

SavedModel model_at(int32_t step, int64_t size = 4) {
  const std::string kind = std::to_string(step / 3);
  return {"{\"kind\":" + kind + "}", weights_at(step, size), {kind}, "{\"scale\":" + kind + "}"};
}

TensorFile state_at(int32_t step, int64_t size = 4) {
  return {weights_at(step, size), {{"step", std::to_string(step)}}};
}

int32_t step_of(const std::map<std::string, Tensor>& weights) {
  const Tensor& w = weights.at("w");
  const int32_t step = w.to_vector<int32_t>().front();
  EXPECT_TRUE(bytes_of(w) == bytes_of(weights_at(step, w.elements()).at("w")));
  return step;
}

int32_t step_of(const SavedModel& model) {
  const int32_t step = step_of(model.weights);
  const SavedModel expected = model_at(step);
  EXPECT_EQ(model.config, expected.config);
  EXPECT_EQ(model.labels, expected.labels);
  EXPECT_EQ(model.preprocessing, expected.preprocessing);
  return step;
}

int32_t step_of(const std::optional<TensorFile>& state) {
  if (!state) return 0;
  const int32_t step = step_of(state->tensors);
  EXPECT_EQ(state->metadata, state_at(step).metadata);
  return step;
}

// Writes beyond `bytes` fail, as on a full disk, until the end of the scope.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

class Checkpoint : public Scratch {
 protected:
  void save_up_to(int32_t last) const {
    CheckpointWriter writer(folder);
    for (int32_t step = 1; step <= last; ++step) writer.save_state(state_at(step));
    writer.save_model(model_at(last));
  }

  [[nodiscard]] std::vector<std::string> files() const {
    std::vector<std::string> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (!entry.is_directory()) found.push_back(entry.path().lexically_relative(folder));
    }
    std::ranges::sort(found);
    return found;
  }

  [[nodiscard]] std::string model_error() const {
    return error_of([&] { return load_model(folder); });
  }

  [[nodiscard]] std::string state_error() const {
    return error_of([&] { return load_resume_state(folder); });
  }

  // Saves for ever, and writes each step to `report` once its state is committed.
  [[noreturn]] void keep_saving(int32_t step, int report) const noexcept {
    CheckpointWriter writer(folder);
    while (write(report, &step, sizeof(step)) > 0) {
      writer.save_state(state_at(++step, 20'000));
      writer.save_model(model_at(step, 20'000));
    }
    _exit(1);
  }

  // Returns the last step that the killed process had reported.
  [[nodiscard]] int32_t kill_writer_after(int32_t step, useconds_t delay) const {
    int ends[2];
    if (pipe(ends) != 0) throw std::runtime_error("cannot make a pipe");
    const pid_t child = fork();
    if (child < 0) throw std::runtime_error("cannot fork");
    if (child == 0) {
      close(ends[0]);
      keep_saving(step, ends[1]);
    }
    close(ends[1]);
    const auto hear = [&] { return read(ends[0], &step, sizeof(step)) > 0; };
    EXPECT_TRUE(hear());
    usleep(delay);
    kill(child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    while (hear()) {
    }
    close(ends[0]);
    return step;
  }
};

TEST_F(Checkpoint, KeepsTheModelAndOnlyTheLastState) {
  EXPECT_FALSE(holds_checkpoint(folder));
  EXPECT_FALSE(load_resume_state(folder / "absent"));
  save_up_to(3);
  EXPECT_TRUE(holds_checkpoint(folder));
  EXPECT_EQ(step_of(load_model(folder)), 3);
  EXPECT_EQ(step_of(load_resume_state(folder)), 3);
  EXPECT_THAT(files(), ElementsAre("config.json", "impel.json", "model.safetensors",
                                   "resume/manifest.json", "resume/state-000003.safetensors"));

  CheckpointWriter(folder).discard_state();
  EXPECT_FALSE(load_resume_state(folder));
  EXPECT_THAT(files(), ElementsAre("config.json", "impel.json", "model.safetensors"));
}

TEST_F(Checkpoint, AcceptsFilesThatUsersHaveEdited) {
  save_up_to(3);
  save_safetensors(folder / "model.safetensors", {weights_at(4, 9)});
  put("config.json", "\xef\xbb\xbf{\r\n\t\"kind\": 1\r\n}\r\n");
  put("impel.json", R"({"preprocessing":{"scale":1},"labels":["1"],"format_version":1.0,"by":0})");
  EXPECT_EQ(step_of(load_model(folder)), 4);
  EXPECT_EQ(step_of(load_resume_state(folder)), 3);
}

TEST_F(Checkpoint, RefusesOtherFilesWithTheNamesOfItsOwn) {
  CheckpointWriter writer(folder);
  for (const char* name : {"config.json", "adapter_config.json", "impel.json", "resume"}) {
    for (const bool is_adapter : {false, true}) {
      const SavedModel model{.files = {{name, "{}"}}, .is_adapter = is_adapter};
      EXPECT_THAT(error_of([&] { writer.save_model(model); }), testing::HasSubstr(name));
    }
  }
  EXPECT_FALSE(holds_checkpoint(folder));
}

TEST_F(Checkpoint, NamesADamagedModelFile) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"config.json", "", "is empty"},
      {"config.json", "{\n\"a\": 1,\n}", "line 3"},
      {"config.json", "[1]", "expected a JSON object"},
      {"impel.json", "{}", "\"format_version\" is missing"},
      {"impel.json", R"({"format_version":"1"})", "must be a JSON number"},
      {"impel.json", R"({"format_version":2})", "Use a newer Impel"},
      {"impel.json", R"({"format_version":1,"labels":[7],"preprocessing":{}})", "label 7"},
      {"model.safetensors", "half", "truncated"},
  };
  for (const auto& [name, text, cause] : cases) {
    save_up_to(1);
    const Path path = put(name, text);
    EXPECT_THAT(model_error(), names(path, cause));
    std::filesystem::remove(path);
    EXPECT_THAT(model_error(), names(folder, std::string(name) + " is missing"));
  }
}

TEST_F(Checkpoint, NoticesAnyFlippedBitInTheState) {
  save_up_to(3);
  for (const char* name : {"resume/state-000003.safetensors", "resume/manifest.json"}) {
    const std::string whole = contents_of(folder / name);
    for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
      std::string flipped = whole;
      flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << (bit % 8)));
      put(name, flipped);
      ASSERT_THAT(state_error(), names(folder / "resume")) << name << ", bit " << bit;
    }
    put(name, whole);
  }
  EXPECT_EQ(step_of(load_resume_state(folder)), 3);
}

TEST_F(Checkpoint, NamesDamagedStateAndDestroysNoneOfIt) {
  save_up_to(3);
  const Path state = folder / "resume/state-000003.safetensors";
  const Path manifest = folder / "resume/manifest.json";
  const std::string whole = contents_of(state);
  put(state, whole.substr(1));
  EXPECT_THAT(state_error(), names(state, "but manifest.json records"));
  put(state, whole);

  const std::pair<const char*, const char*> cases[] = {
      {R"({"format_version":2})", "Use a newer Impel"},
      {R"({"format_version":1,"generation":"../../x","bytes":1,"checksum":""})", "\"generation\""},
      {R"({"format_version":1,"generation":7,"bytes":1,"checksum":""})", "7.safetensors: is miss"},
      {nullptr, "manifest.json: is missing"},
  };
  for (const auto& [text, cause] : cases) {
    std::filesystem::remove(manifest);
    if (text != nullptr) put(manifest, text);
    const CheckpointWriter writer(folder);
    EXPECT_THAT(state_error(), names(folder / "resume", cause));
    EXPECT_EQ(contents_of(state), whole);
  }
  CheckpointWriter(folder).save_state(state_at(9));
  EXPECT_EQ(step_of(load_resume_state(folder)), 9);
}

TEST_F(Checkpoint, SweepsItsOwnLeftoversAndNothingElse) {
  for (const char* name : {".impel-unfinished-1-0", "resume/.impel-unfinished-1-1", "notes.txt",
                           "resume/state-000001.safetensors", "resume/state-1.txt"}) {
    put(name, "x");
  }
  EXPECT_FALSE(holds_checkpoint(folder));
  const CheckpointWriter writer(folder);
  EXPECT_THAT(files(), ElementsAre("notes.txt", "resume/state-1.txt"));
}

TEST_F(Checkpoint, HasOneWriterAtATime) {
  const Path nested = folder / "a/b/";
  const auto open = [](const Path& path) { return error_of([&] { CheckpointWriter{path}; }); };
  {
    const CheckpointWriter first(nested);
    EXPECT_THAT(open(nested), names(nested, "another run"));
  }
  EXPECT_EQ(open(nested), "");
  EXPECT_THAT(open(put("file", "x") / "out"), names(folder / "file", "not a folder"));
}

TEST_F(Checkpoint, IsLeftWholeByAFullDisk) {
  save_up_to(2);
  const std::vector<std::string> before = files();
  CheckpointWriter writer(folder);
  for (const rlim_t room : {0, 50, 100, 4096, 40'000}) {
    std::string errors[2];
    {
      const FileSizeLimit limit(room);
      errors[0] = error_of<RunError>([&] { writer.save_state(state_at(3, 10'000)); });
      errors[1] = error_of<RunError>([&] { writer.save_model(model_at(3, 10'000)); });
    }
    EXPECT_THAT(errors[0], names(folder / "resume/state-000003.safetensors", "cannot write"));
    EXPECT_THAT(errors[1], names(folder, "cannot write"));
    EXPECT_EQ(step_of(load_model(folder)), 2);
    EXPECT_EQ(step_of(load_resume_state(folder)), 2);
    EXPECT_EQ(files(), before);
  }
  {
    const FileSizeLimit room_for_the_state_but_not_its_manifest(20);
    EXPECT_THROW(writer.save_state({}), RunError);
  }
  EXPECT_EQ(step_of(load_resume_state(folder)), 2);
  writer.save_state(state_at(3));
  EXPECT_EQ(step_of(load_resume_state(folder)), 3);
  EXPECT_EQ(files().size(), before.size());
}

TEST_F(Checkpoint, IsLeftWholeByAKillAtAnyMoment) {
  int32_t step = 0;
  for (uint64_t round = 0; round < 100; ++round) {
    const int32_t reported = kill_writer_after(step, random_bits(1, round) % 20'000);
    step = step_of(load_resume_state(folder));
    ASSERT_THAT(step, testing::AnyOf(reported, reported + 1));
    if (path_exists(folder / "model.safetensors")) {
      ASSERT_LE(step_of(load_model(folder)), step);
    }
  }
  save_up_to(1);
  EXPECT_EQ(files().size(), 5U);
}

TEST_F(Checkpoint, NeverShowsAReaderAMixOfSaves) {
  save_up_to(1);
  std::atomic<bool> done = false;
  const std::jthread saver([&] {
    CheckpointWriter writer(folder);
    for (int32_t step = 2; step <= 30; ++step) {
      writer.save_state(state_at(step));
      writer.save_model(model_at(step));
    }
    done = true;
  });
  for (int32_t last = 1; !done;) {
    const int32_t step = step_of(load_resume_state(folder));
    ASSERT_GE(step, std::exchange(last, step));
    const std::string error = error_of([&] { return step_of(load_model(folder)); });
    ASSERT_THAT(error, testing::AnyOf("", names(folder, "model.safetensors")));
  }
}

TEST_F(Checkpoint, NeitherReadsNorReplacesAPipe) {
  const Path pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_THAT(error_of([&] { return load_safetensors(pipe); }), names(pipe, "not a file"));
  EXPECT_THAT(error_of([&] { save_safetensors(pipe, {}); }), names(pipe, "not a file"));
}

TEST(Checksum, KeepsItsBitsAndCountsTrailingZeros) {
  const auto of = [](std::string_view text) { return checksum(std::as_bytes(std::span(text))); };
  EXPECT_EQ(of("The quick brown fox jumps over the lazy dog"), 0xb193f2e7171f1190U);
  EXPECT_NE(of("a"), of({"a\0", 2}));
}

}  // namespace
}  // namespace impel::test
