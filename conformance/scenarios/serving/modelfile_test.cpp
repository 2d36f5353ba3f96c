// What an ollama model has besides its weights.

#include "conformance/scenarios/files/ollama_store.h"
#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

class Modelfile : public ServingTest {
 protected:
  Modelfile() { launch.variables["OLLAMA_MODELS"] = folder.path("store"); }

  void create(const std::map<std::string, std::string>& layers) const {
    write_ollama_model(folder, "small.gguf", layers);
  }

  Json succeed(const std::string& line) const { return plumb_json(words(line)).success(); }

  std::string prompt(const std::string& flags) const {
    return text_of(succeed("tokenize --chat-template marks.jinja " + flags)["ids"]);
  }

  const std::string sampled = " --prompt Hello --steps 64 --temperature 0.9 --seed 7 --threads 1";
};

TEST_F(Modelfile, SystemAndMessagesStartEveryConversation) {
  create({{"system", "Be brief."},
          {"messages", R"([{"role":"user","content":"a"},{"role":"assistant","content":"b"}])"}});
  for (const std::string system : {"Be brief.", "Mine"}) {
    folder.write("whole.json", R"([{"role":"system","content":")" + system + R"("},
        {"role":"user","content":"a"}, {"role":"assistant","content":"b"},
        {"role":"user","content":"Hello"}])");
    EXPECT_EQ(
        prompt(std::string("ollama:a --prompt Hello") + (system == "Mine" ? " --system Mine" : "")),
        prompt("small.gguf --messages whole.json"));
  }
}

TEST_F(Modelfile, RunChatAndServeObeySystemAndStopStrings) {
  const std::string templated = " --chat-template marks.jinja";
  const std::string whole =
      text_of(succeed("run small.gguf --system Short" + templated + sampled)["text"]);
  const std::string stop = inner_letters(whole);
  const std::string expected = whole.substr(0, whole.find(stop));
  create({{"system", "Short"}, {"params", R"({"stop": [")" + stop + R"("]})"}});

  const Json ran = succeed("run ollama:a" + templated + sampled);
  EXPECT_EQ(text_of(ran["text"]), expected);
  EXPECT_EQ(text_of(ran["stop"]), "stop-token");
  EXPECT_TRUE(text_of(succeed("run ollama:a --ignore-eos" + templated + sampled)["text"])
                  .starts_with(whole));

  launch.input = "Hello\n";
  const Json chatted = succeed("chat ollama:a --steps 64 --temperature 0.9 --seed 7" + templated);
  EXPECT_EQ(text_of(chatted["turns"].items().at(0)["text"]), expected);

  const ServerProcess server(launch, "", "ollama:a");
  EXPECT_EQ(text_in(server.choice(chat_route, chat_body(R"(,"max_tokens":64)"))), expected);
}

TEST_F(Modelfile, AnAdapterIsRefusedWhereverWeightsAreUsed) {
  create({{"adapter", file_bytes(folder.path("small.gguf"))}});
  for (const char* line : {"run ollama:a --prompt a", "logits ollama:a --tokens 1 --out a.npy",
                           "convert ollama:a --type f16 --out a.gguf", "serve ollama:a --port 0"}) {
    EXPECT_TRUE(plumb_json(line).failure("unsupported-feature")["evidence"]["adapter"].text());
  }
  EXPECT_EQ(plumb_json("check ollama:a").json()["runnable"].boolean(), false);
  succeed("tokenize ollama:a --prompt a");
  create({});
  EXPECT_EQ(succeed("check ollama:a")["runnable"].boolean(), true);
}

TEST_F(Modelfile, WhatIsNotAppliedIsReported) {
  create({{"params", R"({"num_gpu": 3, "temperature": 0.5, "repeat_penalty": 1.1})"},
          {"hologram", "?"}});
  const Json findings = succeed("run ollama:a --prompt a --steps 1")["findings"];
  ASSERT_EQ(findings.items().size(), 2U) << text_of(findings);
  EXPECT_EQ(text_of(findings.items()[0]["evidence"]["layers"]), R"(["hologram"])");
  EXPECT_EQ(text_of(findings.items()[1]["evidence"]["parameters"]),
            R"({"temperature":0.5,"repeat_penalty":1.1})");
  EXPECT_TRUE(
      text_of(findings.items()[1]["fix"]).ends_with("--temperature 0.5 --repeat-penalty 1.1"));

  create({{"system", "Short"}, {"license", "MIT"}});
  EXPECT_EQ(text_of(succeed("run ollama:a --prompt a --steps 1")["findings"]), "[]");
  EXPECT_TRUE(contains(text_of(succeed("convert ollama:a --type f16 --out a.gguf")["findings"]),
                       R"("left_out":["SYSTEM"])"));
}

TEST_F(Modelfile, DamagedLayersAreRefused) {
  for (const auto& layer : {std::pair("params", "[]"),
                            {"params", R"({"stop": [1]})"},
                            {"messages", R"([{"role": "user"}])"}}) {
    create({layer});
    plumb_json("run ollama:a --prompt a").failure("bad-metadata");
  }
  create({{"system", "Short"}});
  folder.write("store/blobs/sha256-" + sha256_of("Short"), "Shirt");
  plumb_json("run ollama:a --prompt a").failure("checksum-mismatch");
}

}  // namespace
}  // namespace plumb
