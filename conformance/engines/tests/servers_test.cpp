#include "conformance/cases/seeded_files.h"
#include "conformance/catalogue.h"
#include "conformance/engines/tests/conform_fixture.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "load/synth.h"
#include "platform/file.h"

namespace plumb {
namespace {

class Servers : public ConformTest {
 protected:
  // Every case that needs no --launch.
  Json expect_sound(MockKind mock_kind) const {
    const MockEngineServer server(model, mock_kind);
    Json document =
        conform(server.flag(), "load/model tokens/* logits/* text/* invariance/* context/*")
            .success();
    EXPECT_EQ(cases_that("skip", document),
              "logits/long-context logits/past-2048 logits/past-4096 logits/past-8192 "
              "logits/past-32768 logits/window logits/rope-scaling tokens/stop")
        << to_json_text(document);
    EXPECT_EQ(document["context"].count(), MockEngine::context);
    EXPECT_EQ(document["cases"].items().size(), 21U);
    EXPECT_EQ(text_of(document["engine"]["kind"]), server.kind);
    return document;
  }

  void use_vocabulary(const Vocabulary& vocabulary) {
    const Model weights = synthetic_model(*find_named_shape("tiny"), 1);
    model = folder.path("respelled.gguf");
    Findings ignored;
    must(convert_to_gguf(weights, must(describe_for_gguf(weights, &vocabulary, ignored)),
                         {.type = &tensor_type(TypeId::f32), .path = model}, ignore_progress,
                         ignored));
  }

  void expect_bad_reply(MockEngineServer& server, const std::string& route,
                        const MockReply& reply) const {
    SCOPED_TRACE(route + " " + reply.body.substr(0, 200));
    server.spoil(route, reply);
    conform(server.flag(), "logits/early").failure("bad-reply");
  }
};

TEST_F(Servers, ADraftMustChangeNeitherTheTextNorTheCache) {
  const auto verdicts_with = [&](Quirks::Draft draft, const char* verdict, const char* cases) {
    const MockEngineServer server(model, MockKind::llama_server, {.draft = draft});
    return cases_that(verdict, conform(server.flag(), cases).json());
  };
  using enum Quirks::Draft;
  EXPECT_EQ(verdicts_with(none, "skip", "draft/*"), "draft/on-off draft/cache");
  EXPECT_EQ(verdicts_with(sound, "pass", "draft/*"), "draft/on-off draft/cache");
  EXPECT_EQ(verdicts_with(accepts_wrongly, "fail", "draft/*"), "draft/on-off");
  EXPECT_EQ(verdicts_with(keeps_rejected, "fail", "draft/cache"), "draft/cache");
}

TEST_F(Servers, ASoundLlamaServerPasses) {
  const Json document = expect_sound(MockKind::llama_server);
  EXPECT_EQ(text_of(document["engine"]["version"]), "b1-mock");
  EXPECT_EQ(to_json_text(document["findings"]), "[]");
  EXPECT_TRUE(holds(detail_of("tokens/ids", document), "right ids"));
  EXPECT_TRUE(holds(detail_of("logits/early", document), "top-1 32/32"));
}

TEST_F(Servers, ASoundOllamaPasses) {
  const Json document = expect_sound(MockKind::ollama);
  EXPECT_TRUE(holds(detail_of("tokens/ids", document), "right number"));
}

TEST_F(Servers, ASoundVllmPassesWithADoubtAboutItsModel) {
  const Json document = expect_sound(MockKind::vllm);
  const Json doubt = document["findings"].items().at(0);
  EXPECT_EQ(text_of(doubt["code"]), "wrong-model");
  EXPECT_EQ(text_of(doubt["severity"]), "warning");
}

TEST_F(Servers, BothShapesOfLogProbabilitiesAreRead) {
  for (const MockKind mock_kind : {MockKind::legacy_shape, MockKind::chat_shape}) {
    const MockEngineServer server(model, mock_kind);
    EXPECT_EQ(cases_that("pass", conform(server.flag(), "logits/early text/greedy").success()),
              "logits/early text/greedy");
  }
}

TEST_F(Servers, OneThatGivesOnlyTextGetsTheTextCases) {
  const MockEngineServer server(model, MockKind::text_only);
  const Json document = unjudged_run(server.flag(), "tokens/* logits/* text/* invariance/*");
  EXPECT_EQ(
      cases_that("pass", document),
      "text/degenerate text/greedy invariance/repeat invariance/cache invariance/concurrency");
}

TEST_F(Servers, OneThatOnlyChatsIsAskedThroughTheTemplate) {
  Vocabulary vocabulary = synthetic_vocabulary(1024);
  vocabulary.chat_template =
      "{{ bos_token }}{% for m in messages %}Q:{{ m.content }}\n{% endfor %}A:";
  use_vocabulary(vocabulary);
  const MockEngineServer server(model, MockKind::chat_only);
  const Json document =
      unjudged_run(server.flag(), "tokens/ids tokens/bos logits/early text/* context/*");
  EXPECT_EQ(cases_that("pass", document),
            "tokens/ids tokens/bos text/degenerate text/greedy context/truncation");
  EXPECT_TRUE(holds(detail_of("logits/early", document), "only chats"));
}

TEST_F(Servers, GoingOnPastTheStopTokenFails) {
  // Seeded weights never end an answer, so their first token becomes the stop token.
  Vocabulary vocabulary = synthetic_vocabulary(1024);
  Findings ignored;
  const std::string question = text_of(Catalogue::embedded().data["question"]);
  const std::vector<float> row =
      MockEngine(model, MockKind::vllm)
          .log_probabilities(
              must(must(Tokenizer::create(vocabulary))->encode(question, {}, ignored)));
  vocabulary.eos = static_cast<TokenId>(std::ranges::max_element(row) - row.begin());
  vocabulary.stop_tokens = {*vocabulary.eos};
  use_vocabulary(vocabulary);
  const MockEngineServer sound(model, MockKind::llama_server);
  EXPECT_EQ(cases_that("pass", conform(sound.flag(), "tokens/stop").success()), "tokens/stop");
  const MockEngineServer deaf(model, MockKind::llama_server, {.ignores_stop = true});
  EXPECT_TRUE(holds(detail_of("tokens/stop", failed_run(deaf.flag(), "tokens/stop")),
                    "past the stop token"));
}

TEST_F(Servers, OnlySkipsAreNoPass) {
  const MockEngineServer server(model, MockKind::text_only);
  for (const char* cases : {"logits/early load/shards", "load/model logits/early"}) {
    const Ending ending = conform(server.flag(), cases);
    EXPECT_EQ(ending.status, 3) << cases;
    EXPECT_EQ(ending.json()["ok"].boolean(), false) << cases;
    EXPECT_TRUE(holds(ending.out, "no case could be judged"));
  }
  conform(server.flag(), "load/model no/such-case").failure("bad-usage", 2);
}

TEST_F(Servers, WhatIsNoJsonObjectIsABadReply) {
  const MockReply replies[] = {{},
                               {.body = "<html>\x1b[2J\xFF"},
                               {.body = R"({"content": "a)"},
                               {.body = "[]"},
                               {.body = "{}"},
                               {.body = std::string(100'000, '[')},
                               {.body = R"({"content": "abc"})", .cut_after = 9}};
  for (const auto& [mock_kind, route] : {std::pair(MockKind::llama_server, "/completion"),
                                         {MockKind::ollama, "/api/generate"},
                                         {MockKind::vllm, "/v1/completions"}}) {
    MockEngineServer server(model, mock_kind);
    for (const MockReply& reply : replies) expect_bad_reply(server, route, reply);
  }
}

TEST_F(Servers, WronglyTypedFieldsAreBadReplies) {
  MockEngineServer llama(model, MockKind::llama_server);
  for (
      const char* body :
      {R"({"content": 7})", R"({"content": "a"})", R"({"content": "a", "tokens": [-1]})",
       R"({"content": "a", "completion_probabilities": [{"top_logprobs": [7]}]})",
       R"({"content": "a", "completion_probabilities": [{"top_logprobs": [{"id": 4294967297, "logprob": -1}]}]})"})
    expect_bad_reply(llama, "/completion", {.body = body});
  expect_bad_reply(llama, "/tokenize", {.body = R"({"tokens": "1 2"})"});
  expect_bad_reply(llama, "/v1/models", {.body = R"({"data": 7})"});

  MockEngineServer ollama(model, MockKind::ollama);
  expect_bad_reply(ollama, "/api/tags", {.body = R"({"models": {}})"});
  expect_bad_reply(
      ollama, "/api/generate",
      {.body = R"({"response": "a", "logprobs": [{"top_logprobs": [{"logprob": "-1"}]}]})"});

  MockEngineServer vllm(model, MockKind::vllm);
  for (const char* body :
       {R"({"choices": [7]})", R"({"choices": [{"text": "a", "token_ids": ["a"]}]})",
        R"({"choices": [{"text": "a", "logprobs": {"top_logprobs": [{"a": "-1"}]}}]})"}) {
    vllm.spoil("/v1/completions", {.body = body});
    conform(vllm.flag(), "load/model").failure("bad-reply");
  }
}

TEST_F(Servers, NullForANumberFailsAsNaN) {
  MockEngineServer server(model, MockKind::llama_server);
  server.spoil("/completion", {.body = R"({"content": "a", "completion_probabilities":
      [{"top_logprobs": [{"id": 1, "logprob": null}]}]})"});
  EXPECT_TRUE(
      holds(detail_of("invariance/repeat", failed_run(server.flag(), "invariance/repeat")), "NaN"));
}

TEST_F(Servers, AnErrorInWordsIsARefusal) {
  MockEngineServer server(model, MockKind::llama_server);
  server.spoil("/completion", {.status = 500, .body = R"({"error": {"message": "no slot"}})"});
  const Json evidence =
      conform(server.flag(), "logits/early").failure("engine-refused")["evidence"];
  EXPECT_EQ(text_of(evidence["reason"]), "no slot");
  EXPECT_EQ(evidence["http_status"].count(), 500U);
}

TEST_F(Servers, AnotherModelIsNotJudged) {
  for (const char* other : {"--type f32 --seed 2", "--type q4_0 --seed 1"}) {
    plumb_json(words("synth --shape tiny --out other.gguf") + words(other)).success();
    for (const MockKind mock_kind : {MockKind::llama_server, MockKind::ollama}) {
      const MockEngineServer server(folder.path("other.gguf"), mock_kind);
      const Ending ending = conform(server.flag(), "*");
      ending.failure("wrong-model", 3);
      EXPECT_TRUE(ending.json()["cases"].items().empty());
    }
  }
}

TEST_F(Servers, OneOfSeveralModelsHasToBeNamed) {
  MockEngineServer server(model, MockKind::vllm);
  server.spoil("/v1/models", {.body = R"({"data": [{"id": "first"}, {"id": "second"}]})"});
  EXPECT_TRUE(holds(text_of(conform(server.flag(), "tokens/bos").failure("wrong-model", 3)),
                    "first, second"));
  conform(server.flag() + words("--engine-model second"), "tokens/bos").success();
  EXPECT_TRUE(holds(server.http.requests("POST").at(0).body, "\"second\""));
}

TEST_F(Servers, OneThatIsNotThereIsNotJudged) {
  const DeadPort port(DeadPort::Kind::refusing);
  for (const std::string kind : {"llama-server=", "ollama=", "openai="})
    conform({"--engine", kind + port.url()}, "*").failure("engine-unreachable", 3);
}

TEST_F(Servers, TheAddressMayEndInARoute) {
  const MockEngineServer server(model, MockKind::vllm);
  for (const char* route : {"/", "/v1", "/v1/chat/completions"}) {
    EXPECT_EQ(
        cases_that(
            "pass",
            conform({"--engine", "openai=" + server.http.url(route)}, "tokens/bos").success()),
        "tokens/bos");
  }
}

TEST_F(Servers, HashesAreDegenerate) {
  const MockEngineServer server(model, MockKind::text_only, {.writes_hashes = true});
  const Json document = failed_run(server.flag(), "text/*");
  EXPECT_EQ(cases_that("fail", document), "text/degenerate text/greedy");
  EXPECT_TRUE(holds(detail_of("text/degenerate", document), "degenerate output: \"####"));
}

TEST_F(Servers, SilentTruncationFails) {
  for (const MockKind mock_kind : {MockKind::llama_server, MockKind::ollama, MockKind::text_only}) {
    const MockEngineServer server(model, mock_kind, {.cuts_silently = true});
    EXPECT_TRUE(holds(detail_of("context/truncation", failed_run(server.flag(), "context/*")),
                      "silent truncation"));
  }
}

TEST_F(Servers, ADoubledBosShowsInTheCount) {
  for (const MockKind mock_kind : {MockKind::ollama, MockKind::vllm}) {
    const MockEngineServer server(model, mock_kind, {.doubles_bos = true});
    EXPECT_TRUE(
        holds(detail_of("tokens/bos", failed_run(server.flag(), "tokens/bos")), "doubled BOS"));
  }
}

TEST_F(Servers, WrongLogitsAreBlamedOnTheTokenizerOnlyIfItMadeOtherTokens) {
  const MockEngineServer other(model, MockKind::ollama, {.drops_spaces = true});
  const Json failed = failed_run(other.flag(), "logits/early");
  EXPECT_EQ(text_of(failed["cases"].items().at(0)["cause"]), "other-tokens");
  EXPECT_TRUE(holds(detail_of("logits/early", failed), "tokens, and should be"));
  const MockEngineServer scaled(model, MockKind::ollama, {.logit_scale = 2});
  EXPECT_TRUE(holds(detail_of("logits/early", failed_run(scaled.flag(), "logits/early")),
                    "no usual mistake"));
}

TEST_F(Servers, TheSeededGemma4AndGlmAreAsOllamaExpectsThePublishedOnes) {
  const auto written = [&](const Json::Object& entry) {
    const Served served = must(write_seeded(seeded_model(entry, 1), folder.path("seeded"), true,
                                            tensor_type(TypeId::f16)));
    return served.path;
  };
  const std::string gemma =
      written({{"architecture", "gemma4"}, {"window", 32}, {"global_interval", 2}});
  EXPECT_EQ(must(read_gguf(must(open_file(gemma)))).metadata.find("tokenizer.ggml.model")->text(),
            "gemma4");
  Findings warnings;
  const auto tokenizer = must(open_tokenizer(*must(open_model(gemma)), warnings));
  const std::vector<TokenId> ids = must(tokenizer->encode("ab é\n", {}, warnings));
  EXPECT_EQ(ids, (std::vector<TokenId>{1022, 257, ' ', 0xC3, 0xA9, '\n'}));
  EXPECT_EQ(tokenizer->vocabulary().tokens[' '], "▁");
  EXPECT_TRUE(warnings.empty());

  const Model glm = seeded_model(Json::Object{{"architecture", "glm4moe"}, {"experts", 4}}, 1);
  for (const Role role : {Role::query, Role::key, Role::value})
    EXPECT_NE(glm.find({0, role, Part::bias}), nullptr);
}

TEST_F(Servers, AnUnknownArchitectureGetsTheCasesThatNeedNoReference) {
  const MockEngineServer sound(model, MockKind::llama_server);
  const MockEngineServer broken(model, MockKind::llama_server, {.writes_hashes = true});
  rename_architecture();
  const Json document =
      unjudged_run(sound.flag(), "tokens/ids logits/early text/* invariance/cache context/*");
  EXPECT_EQ(cases_that("pass", document),
            "tokens/ids text/degenerate invariance/cache context/truncation");
  EXPECT_EQ(cases_that("skip", document), "logits/early text/greedy");
  EXPECT_TRUE(holds(detail_of("logits/early", document), "no reference"));
  EXPECT_EQ(cases_that("fail", failed_run(broken.flag(), "text/*")), "text/degenerate");
}

TEST_F(Servers, TwoSetUpsAreHeldAgainstEachOther) {
  const MockEngineServer first(model, MockKind::vllm);
  const auto against = [&](const Quirks& quirks, const char* cases) {
    const MockEngineServer second(model, MockKind::vllm, quirks);
    return conform(first.flag() + Words{"--against", second.http.url()}, cases).json();
  };
  EXPECT_EQ(cases_that("pass", against({}, "against/*")),
            "against/early against/late against/text");
  EXPECT_EQ(cases_that("fail", against({.logit_scale = 1.05F}, "against/early")), "against/early");
  EXPECT_EQ(cases_that("fail", against({.writes_hashes = true}, "against/text")), "against/text");
}

}  // namespace
}  // namespace plumb
