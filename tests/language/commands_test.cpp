// Each task on text, through the real program.
#include <fmt/core.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace impel::test {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kTiny =
    " --layers 1 --width 32 --heads 2 --vocabulary 400 --dropout 0 --lr 0.01 --batch-size 16";
constexpr std::array kPlaces{"Rome", "Oslo", "Lima", "Cairo"};
constexpr std::array kMoods{"bad", "good"};

class TextCommands : public Program {
 protected:
  [[nodiscard]] Json json(const std::string& arguments) const {
    const std::string out = succeed(arguments + " --json");
    return Json::parse(out.substr(0, out.find('\n')));
  }

  // {0} is a mood, {1} a place, {2} the mood's number, and {3} some words of no account.
  void put_rows(const char* name, const char* header, std::string_view pattern) const {
    constexpr std::array kLeads{"so", "well so", "and then it was", "we all say that it is so"};
    std::string text = header;
    for (uint64_t i = 0; i < 160; ++i) {
      const uint64_t bits = random_bits(1, i);
      text += fmt::format(fmt::runtime(pattern), kMoods.at(bits % 2), kPlaces.at(bits / 2 % 4),
                          bits % 2, kLeads.at(bits / 8 % 4));
    }
    put(name, text);
  }

  Json train(const std::string& model, const std::string& data,
             const std::string& more = "") const {
    return json(
        fmt::format("train {} --data {} --out model --steps 100{} {}", model, data, kTiny, more));
  }
};

TEST_F(TextCommands, ClassifiesAndEmbeds) {
  put_rows("a.csv", "Remark,Verdict\n", "{3} {0} in {1},{0}\n");
  const Json result = train("bert-base", "a.csv", "--class-weights balanced");
  EXPECT_EQ(result["labels"], Json({"bad", "good"}));
  EXPECT_EQ(result["val"]["accuracy"], 1);
  EXPECT_EQ(json("eval model --data a.csv")["f1"], 1);
  put("lines.txt", "so good in Oslo\n\nwell so bad in Rome\n");
  EXPECT_THAT(
      succeed("predict model lines.txt"),
      testing::MatchesRegex("so good in Oslo\tgood\t.*\n\t.*\nwell so bad in Rome\tbad\t.*\n"));
  EXPECT_THAT(json("predict model a.csv")["input"].get<std::string>(), HasSubstr(" in "));
  EXPECT_EQ(json("predict model good --embed")["embedding"].size(), 32);
  EXPECT_EQ(json("predict model 10/10")["input"], "10/10");
  EXPECT_FALSE(json("predict model lines.txt").contains("truncated"));
  EXPECT_EQ(json("predict model lines.txt --max-length 4")["truncated"], true);
  EXPECT_THAT(run("predict model lines.txt --max-length 4").err, HasSubstr("truncated 2 of 3"));
  EXPECT_THAT(run("predict model absent.txt"), refused("absent.txt"));
  EXPECT_THAT(run("generate model --prompt a"), refused("does not write text"));
  put("other.csv", "Remark,Verdict\nso so,fair\n");
  EXPECT_THAT(run("eval model --data other.csv"), refused("line 2: the label \"fair\""));

  const Outcome again = run("train model --data a.csv --out again --steps 1 --max-length 6 --json");
  EXPECT_THAT(again.err, testing::AllOf(HasSubstr("truncated"), Not(HasSubstr("head is new"))));
  EXPECT_GT(Json::parse(again.out)["truncated"], 0);
}

TEST_F(TextCommands, RegressesOnPairs) {
  put_rows("a.tsv", "sentence1\tsentence2\tscore\n", "{3} {1}\tso {0}\t{2}.5\n");
  EXPECT_LT(train("bert-base", "a.tsv")["val"]["rmse"], 0.1);
  put("bad.tsv", contents_of(folder / "a.tsv") + "a\tb\tNA\n");
  EXPECT_THAT(run("train model --data bad.tsv"), refused("line 162: \"NA\" is not a number"));
  put("new.tsv", "sentence1\tsentence2\nso Rome\tso good\n");
  EXPECT_NEAR(json("predict model new.tsv")["value"], 1.5, 0.15);
}

TEST_F(TextCommands, GivesSeveralLabelsToTextsAndToImages) {
  put_rows("a.jsonl", "", "{{\"text\": \"{3} {0} in {1}\", \"labels\": [\"{0}\", \"{1}\"]}}\n");
  EXPECT_GT(train("bert-base", "a.jsonl", "--steps 300")["val"]["f1"], 0.9);
  put("line.txt", "so good in Lima");
  EXPECT_EQ(json("predict model line.txt")["labels"], Json({"good", "Lima"}));

  std::string flags;
  for (const char label : contents_of(folder / "data/train-labels-idx1-ubyte").substr(8)) {
    flags += {static_cast<char>(label % 2), static_cast<char>(label / 2)};
  }
  put("data/train-labels-idx1-ubyte", idx_file({160, 2}, flags));
  const std::string data = " --data data/train-images-idx3-ubyte";
  succeed("train mlp --out images --batch-size 16 --class-weights 2,1" + data);
  EXPECT_GT(json("eval images" + data)["f1"], 0.9);
}

TEST_F(TextCommands, QuantisesSavesAndSaysWhatThatCost) {
  put_rows("a.txt", "", "{3} {0} in {1} ");
  train("gpt2", "a.txt", "--max-length 16");
  const Json report = json("quantize model --out small --data a.txt");
  EXPECT_LT(report["bytes_after"], report["bytes_before"].get<double>() / 2);
  EXPECT_NE(report["after"]["loss"], report["before"]["loss"]);
  EXPECT_NEAR(report["after"]["loss"], report["before"]["loss"], 0.01);
  const std::string prompt = " --prompt well --max-tokens 8";
  EXPECT_EQ(succeed("generate small" + prompt), succeed("generate model --quantize int8" + prompt));
  EXPECT_THAT(run("quantize model --out small"), refused("is not an empty folder"));
  EXPECT_THAT(run("quantize model --out lm.onnx"), refused("stays a folder"));
  EXPECT_THAT(run("export small --to lm.onnx"), refused("Export the original"));
  succeed("quantize model --out tiny --format int4");
  EXPECT_EQ(json("inspect tiny")["parameters"], json("inspect model")["parameters"]);
  EXPECT_EQ(json("inspect tiny")["trains"], false);
  EXPECT_THAT(run("quantize small --out smaller --format int4"), refused("quantised already"));
  EXPECT_THAT(run("train small --data a.txt --out again"), refused("Train the original"));
  EXPECT_THAT(run("quantize model --out other --format int3"), refused("bf16, int8 or int4"));

  succeed("train cnn --data data --out images --batch-size 16");
  put("images.onnx.f32.onnx", "precious");
  const Json graph = json("quantize images --data data --out images.onnx");
  EXPECT_EQ(contents_of(folder / "images.onnx.f32.onnx"), "precious");
  EXPECT_NEAR(graph["after"]["loss"], graph["before"]["loss"], 0.02);
  EXPECT_EQ(json("eval images.onnx --data data")["loss"], graph["after"]["loss"]);
  EXPECT_THAT(run("quantize images --out other.onnx"), refused("needs --data"));
}

TEST_F(TextCommands, TagsWords) {
  put_rows("a.conll", "", "{0} O\nin O\nOld B-LOC\n{1} I-LOC\n\n");
  EXPECT_EQ(train("bert-base", "a.conll")["val"]["f1"], 1);
  put("line.txt", "good in Old Lima");
  const Json spans = json("predict model line.txt")["spans"];
  ASSERT_EQ(spans.size(), 1);
  EXPECT_EQ(spans[0]["text"], "Old Lima");
  EXPECT_EQ(spans[0]["label"], "LOC");
  EXPECT_EQ(spans[0]["begin"], 8);
}

TEST_F(TextCommands, PretrainsByMaskingAndThenTunesAnAdapter) {
  put_rows("a.txt", "", "{3} {0} in {1} ");
  EXPECT_LT(train("bert-base", "a.txt", "--max-length 16")["val"]["perplexity"], 30);
  put_rows("a.csv", "text,tags\n", "{3} {0} in {1},{0}|{1}\n");
  const Outcome tuned = run("train model --data a.csv --out adapter --lora 4 --steps 5 --json");
  EXPECT_THAT(tuned.err, HasSubstr("head is new"));
  EXPECT_FALSE(path_exists(folder / "adapter/model.safetensors"));
  EXPECT_TRUE(json("predict adapter good").contains("labels"));
  EXPECT_EQ(run("train model --data a.csv --lora 4 --out ./model --overwrite").status, 2);
  succeed("merge adapter --out merged");
  EXPECT_NEAR(json("eval merged --data a.csv")["loss"], json("eval adapter --data a.csv")["loss"],
              1e-5);
  EXPECT_THAT(run("merge adapter --out model"), refused("already holds"));
  succeed("train adapter --data a.csv --out whole --steps 1 --lr 1e-9 --merge");
  EXPECT_FALSE(path_exists(folder / "whole/adapter_config.json"));
  EXPECT_NEAR(json("eval whole --data a.csv")["loss"], json("eval adapter --data a.csv")["loss"],
              1e-4);
}

TEST_F(TextCommands, ContinuesTextAndAnswersPrompts) {
  put_rows("a.csv", "prompt,completion\n", "{1}?,in {1}\n");
  train("gpt-tiny", "a.csv", "--steps 200");
  EXPECT_EQ(succeed("generate model --prompt Oslo?"), "in Oslo\n");
  EXPECT_EQ(succeed("generate model --prompt Lima? --prompt Rome? --beams 2"),
            "in Lima\nin Rome\n");
  EXPECT_EQ(json("generate model --prompt Oslo?")["stopped_by"], "end_token");
  EXPECT_THAT(run("generate model --chat --prompt Oslo?"), refused("no chat template"));
  EXPECT_THAT(run("predict model Oslo"), refused("impel generate"));

  // An adapter's run resumes from its own small state.
  put_rows("a.txt", "", "{3} {0} in {1}\n");
  const std::string command =
      "train model --data a.txt --lora 2 --lora-dropout 0.1 --steps 60 --resume --checkpoint-every "
      "1 --out ";
  const Json whole = json(command + "whole");
  Process broken(folder, command + "broken");
  ASSERT_TRUE(broken.wait_for_file(folder / "broken/adapter_model.safetensors"));
  broken.send(SIGTERM);
  broken.finish();
  EXPECT_EQ(json(command + "broken")["val"], whole["val"]);
  EXPECT_EQ(contents_of(folder / "broken/adapter_model.safetensors"),
            contents_of(folder / "whole/adapter_model.safetensors"));
}

TEST_F(TextCommands, Translates) {
  put_rows("pairs/train.en", "", "{0} in {1}\n");
  put_rows("pairs/train.xx", "", "{1} ist sehr {0} .\n");
  EXPECT_EQ(train("transformer", "pairs", "--steps 200")["val"]["exact_match"], 1);
  EXPECT_NEAR(json("eval model --data pairs/train --beams 2")["bleu"], 100, 1e-9);
  EXPECT_NEAR(json("eval model --data pairs/train.xx")["bleu"], 100, 1e-9);
  put("gaps.en", "good in Rome\nbad in Oslo\n");
  put("gaps.xx", "Rome ist sehr good .\n\n");
  EXPECT_THAT(run("eval model --data gaps").err, HasSubstr("passed over 1 pairs"));
  put("lines.txt", "good in Rome\r\nbad in Oslo\r\n");
  EXPECT_EQ(succeed("generate model --prompts lines.txt"),
            "Rome ist sehr good .\nOslo ist sehr bad .\n");
}

TEST_F(TextCommands, SaysWhatItCannotMakeSenseOf) {
  put_rows("a.txt", "", "{3}\n");
  succeed("train gpt-tiny --data a.txt --out model --steps 1 --layers 1");
  put_rows("b.txt", "", "да {2}\n");
  EXPECT_THAT(run("eval model --data b.txt").err, HasSubstr("does not know about 60%"));
  put_rows("a.csv", "text,label\nunsure,-1\n", "{3},{2}\n");
  EXPECT_THAT(run("train bert-base --data a.csv"), refused("line 2: the rare label -1"));
}

TEST_F(TextCommands, BenchTimesEachMode) {
  const auto flops = [&](const std::string& more) {
    return json("bench gpt-tiny --steps 2 --batch-size 1 --seq-len 8 --mode " + more)["flops"]
        .get<double>();
  };
  EXPECT_NEAR(flops("train") / flops("infer"), 3.3, 0.7);
  EXPECT_NEAR(flops("infer") / flops("decode"), 8, 0.5);
}

TEST_F(TextCommands, WrongArgumentsGiveOneLineAndStatus2) {
  put_rows("a.csv", "text,label\n", "{3} {0},{0}\n");
  const std::pair<const char*, const char*> cases[] = {
      {"generate gpt2 --prompt a", "openai-community/gpt2"},
      {"generate gpt2", "--prompt"},
      {"train mlp --data data --lora 4", "for language models"},
      {"train mlp --data data --text a", "are for text"},
      {"train mlp --data data --class-weights 1,2", "4 classes, but 2"},
      {"train gpt-tiny --data a.csv --lora 4", "no trained weights"},
      {"train gpt-tiny --data a.csv --task classify", "only continue, answer"},
      {"train gpt-tiny --data a.csv --width 30", "among 4 heads"},
      {"train gpt-tiny --data a.csv --lora-alpha 2", "needs --lora"},
      {"train gpt-tiny --data absent.txt", "absent.txt"},
      {"train transformer --data a.csv --preset huge", "no preset"},
      {"train bert-base --data a.csv --target mood", "no column \"mood\""},
      {"train bert-base --data a.csv --labels x,y", "is not one of"},
      {"bench bert-base --mode decode", "does not decode"},
  };
  for (const auto& [arguments, cause] : cases) EXPECT_THAT(run(arguments), refused(cause));
}

}  // namespace
}  // namespace impel::test
