#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "base/json_text.h"
#include "conformance/scenarios/files/ollama_store.h"
#include "conformance/test_support/program.h"
#include "load/convert.h"
#include "load/synth.h"
#include "plumbline/plumbline.h"

namespace plumb {
namespace {

std::string first_code(const plumbline::Report& report) {
  return report.ok() ? "none" : report.findings.front().code;
}

class Api : public ProgramTest {
 protected:
  plumbline::Model tiny(const plumbline::LoadOptions& options = {}) const {
    make_tiny_model();
    auto loaded = plumbline::Model::load(folder.path("tiny.gguf"), options);
    EXPECT_EQ(first_code(loaded), "none");
    return std::move(loaded.value);
  }
};

TEST_F(Api, CheckFindsWhatTheProgramDoes) {
  make_tiny_model();
  EXPECT_TRUE(plumbline::check(folder.path("tiny.gguf"), {.deep = true}).ok());
  const std::string bytes = file_bytes(folder.path("tiny.gguf"));
  const std::string cut = folder.write("cut.gguf", bytes.substr(0, bytes.size() / 2));
  const Json expected = plumb_json(Words{"check", cut}).failure("truncated-file");

  const plumbline::Report report = plumbline::check(cut);
  ASSERT_EQ(first_code(report), "truncated-file");
  EXPECT_EQ(report.findings[0].evidence, to_json_text(expected["evidence"]));
  EXPECT_EQ(report.findings[0].fix, text_of(expected["fix"]));
  EXPECT_EQ(first_code(plumbline::check(folder.path("tiny.gguf"), {.draft = cut})),
            "truncated-file");
}

TEST_F(Api, DamagedWeightsDoNotLoad) {
  make_tiny_model();
  std::string bytes = file_bytes(folder.path("tiny.gguf"));
  bytes.replace(bytes.size() / 2, 100'000, 100'000, '\0');
  EXPECT_EQ(first_code(plumbline::Model::load(folder.write("bad.gguf", bytes))), "zeroed-region");
}

TEST_F(Api, AModelThatFailedToLoadRefusesCalls) {
  auto loaded = plumbline::Model::load(folder.write("empty.gguf", ""));
  EXPECT_FALSE(loaded.ok());
  EXPECT_EQ(loaded.value.context(), 0);
  EXPECT_EQ(first_code(loaded.value.generate("Hello")), "bad-usage");
}

TEST_F(Api, GeneratesWhatTheProgramDoesWhateverCameBefore) {
  plumbline::Model model = tiny({.hardware = {.threads = 3}});
  const Json expected = plumb_json(
                            "run tiny.gguf --prompt Hello --steps 12 --temperature 0.8 --top-k 50 "
                            "--seed 7 --ignore-eos")
                            .success();
  for (int round = 0; round < 2; ++round) {
    std::string streamed;
    const auto reply = model.generate("Hello", {.max_tokens = 12,
                                                .temperature = 0.8,
                                                .top_k = 50,
                                                .seed = 7,
                                                .ignore_eos = true,
                                                .on_text = [&](std::string_view text) {
                                                  streamed += text;
                                                  return true;
                                                }});
    EXPECT_EQ(to_json_text(Json::list(reply.value.tokens)), to_json_text(expected["ids"]));
    EXPECT_EQ(reply.value.text, text_of(expected["text"]));
    EXPECT_EQ(streamed, reply.value.text);
    EXPECT_EQ(reply.value.stop, plumbline::Stop::max_tokens);
  }
}

TEST_F(Api, ChatsAsTheProgramDoes) {
  EXPECT_EQ(first_code(tiny().chat({{"user", "Hello"}})), "bad-chat-template");
  const Model weights = synthetic_model(*find_named_shape("tiny"), 1);
  Vocabulary vocabulary = synthetic_vocabulary(weights.config.vocabulary);
  vocabulary.chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}";
  const std::string path = folder.path("chat.gguf");
  Findings warnings;
  must(convert_to_gguf(weights, must(describe_for_gguf(weights, &vocabulary, warnings)),
                       {.type = &tensor_type(TypeId::q4_0), .path = path}, ignore_progress,
                       warnings));

  const auto reply = plumbline::Model::load(path).value.chat(
      {{"system", "Short"}, {"user", "Hello"}}, {.max_tokens = 8});
  const Json expected =
      plumb_json("run chat.gguf --system Short --prompt Hello --steps 8").success();
  EXPECT_EQ(to_json_text(Json::list(reply.value.tokens)), to_json_text(expected["ids"]));
  EXPECT_EQ(reply.value.text, text_of(expected["text"]));
}

TEST_F(Api, StopsAtTheStopStringOfAnOllamaModel) {
  const plumbline::GenerateOptions options{.max_tokens = 64, .temperature = 1};
  const std::string whole = tiny().generate("Hello", options).value.text;
  const std::string stop = inner_letters(whole);
  write_ollama_model(folder, "tiny.gguf", {{"params", R"({"stop": [")" + stop + R"("]})"}});
  const ScopedVariable store("OLLAMA_MODELS", folder.path("store"));
  const auto reply = plumbline::Model::load("ollama:a").value.generate("Hello", options);
  EXPECT_EQ(first_code(reply), "none");
  EXPECT_EQ(reply.value.text, whole.substr(0, whole.find(stop)));
  EXPECT_EQ(reply.value.stop, plumbline::Stop::end_of_text);
}

TEST_F(Api, TheBestLogitIsTheNextToken) {
  plumbline::Model model = tiny({.precision = plumbline::Precision::exact});
  const std::vector<float> row = model.logits(model.tokenize("Hello").value).value;
  ASSERT_EQ(row.size(), 1024);
  EXPECT_EQ(model.generate("Hello", {.max_tokens = 1}).value.tokens.at(0),
            std::ranges::max_element(row) - row.begin());
}

TEST_F(Api, TheHostsRoundingModeChangesNothingAndStays) {
  const std::vector<float> usual = tiny().logits({1, 2, 3}).value;
  std::fesetround(FE_UPWARD);
  const std::vector<float> row = tiny({.hardware = {.threads = 2}}).logits({1, 2, 3}).value;
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_UPWARD);
  EXPECT_EQ(row, usual);
}

TEST_F(Api, AnOrdinaryTokenThatEndsTheTextIsNotShown) {
  const plumbline::Reply first = tiny().generate("Hello", {.max_tokens = 1}).value;
  ASSERT_NE(first.text, "");
  std::string bytes = file_bytes(folder.path("tiny.gguf"));
  const std::string key = "tokenizer.ggml.eos_token_id";
  std::memcpy(&bytes.at(bytes.find(key) + key.size() + 4), first.tokens.data(), 4);

  const auto reply =
      plumbline::Model::load(folder.write("ends.gguf", bytes)).value.generate("Hello");
  EXPECT_EQ(reply.value.stop, plumbline::Stop::end_of_text);
  EXPECT_EQ(reply.value.text, "");
  EXPECT_EQ(text_of(plumb_json("run ends.gguf --prompt Hello").success()["text"]), "");
}

TEST_F(Api, ACallbackMayStopOrThrowButNotReenter) {
  plumbline::Model model = tiny();
  int calls = 0;
  const auto once = [&](std::string_view /*text*/) {
    EXPECT_EQ(first_code(model.logits({1})), "bad-usage");
    return ++calls < 1;
  };
  const auto reply = model.generate("Hello", {.on_text = once});
  EXPECT_TRUE(reply.ok());
  EXPECT_EQ(reply.value.stop, plumbline::Stop::cancelled);
  EXPECT_EQ(calls, 1);

  const auto throws = [](std::string_view /*text*/) -> bool { throw std::range_error("mine"); };
  EXPECT_THROW(static_cast<void>(model.generate("Hello", {.on_text = throws})), std::range_error);
  EXPECT_TRUE(model.logits({1}).ok());
}

TEST_F(Api, BadArgumentsAreFindings) {
  plumbline::Model model = tiny({.context = 16});
  EXPECT_EQ(first_code(model.logits({})), "bad-usage");
  EXPECT_EQ(first_code(model.logits({1024})), "token-out-of-range");
  EXPECT_EQ(first_code(model.logits(std::vector<plumbline::Token>(17))), "context-overflow");
  EXPECT_EQ(first_code(model.chat({})), "bad-usage");
  EXPECT_EQ(first_code(model.generate("a", {.temperature = NAN})), "bad-usage");
  EXPECT_EQ(model.generate("a", {.ignore_eos = true}).value.stop, plumbline::Stop::context_full);
  for (const plumbline::Hardware& bad :
       {plumbline::Hardware{.threads = 1U << 31}, {.devices = {"abacus"}}, {.workers = {"a:b"}}}) {
    EXPECT_EQ(first_code(plumbline::Model::load(folder.path("tiny.gguf"), {bad})), "bad-usage");
  }
}

TEST_F(Api, ReachesAWorkerWithItsKey) {
  plumb("keygen --out cluster.key");
  Program worker(words("worker --host 127.0.0.1 --port 0 --quiet --cluster-key cluster.key"),
                 launch);
  std::string line;
  worker.wait_until([&](const Ending& so_far) { return (line = so_far.out).ends_with('\n'); });
  const std::string address = line.substr(line.rfind(' ') + 1);
  plumbline::Model shared =
      tiny({.hardware = {.workers = {address}, .cluster_key_file = folder.path("cluster.key")}});
  EXPECT_EQ(shared.logits({1, 2, 3}).value, tiny().logits({1, 2, 3}).value);
}

TEST_F(Api, ConformPassesOnlyIfSomethingWasJudged) {
  const auto cases = plumbline::conform({.filter = "llama3-q4_0/exact/"});
  EXPECT_EQ(first_code(cases), "none");
  EXPECT_EQ(cases.value.at(0).verdict, plumbline::Verdict::pass);
  EXPECT_EQ(first_code(plumbline::conform({.filter = "no such case"})), "conformance-failed");
}

}  // namespace
}  // namespace plumb
