#pragma once

#include <algorithm>

#include "base/json_text.h"
#include "base/strings.h"
#include "conformance/engines/tests/mock_engines.h"
#include "conformance/test_support/program.h"

namespace plumb {

// The names of the cases with this verdict, in order and with blanks between them.
inline std::string cases_that(std::string_view verdict, const Json& document) {
  std::string names;
  for (const Json& each : document["cases"].items()) {
    if (each["verdict"].text() == verdict)
      names += (names.empty() ? "" : " ") + text_of(each["name"]);
  }
  return names;
}

inline std::string detail_of(std::string_view name, const Json& document) {
  for (const Json& each : document["cases"].items()) {
    if (each["name"].text() == name) return text_of(each["detail"]);
  }
  return "";
}

inline ::testing::AssertionResult holds(const std::string& text, std::string_view part) {
  if (contains(text, part)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "no \"" << part << "\" in: " << text;
}

struct MockEngineServer {
  MockEngineServer(const std::string& model, MockKind mock_kind, const Quirks& quirks = {})
      : engine(model, mock_kind, quirks),
        http(0, [this](const MockRequest& request) { return engine.reply(request); }),
        kind(mock_kind == MockKind::ollama ? "ollama" : "openai") {
    if (mock_kind == MockKind::llama_server) kind = "llama-server";
  }

  Words flag() const { return {"--engine", kind + "=" + http.url()}; }

  void spoil(const std::string& route, const MockReply& reply) {
    http.answer([=, this](const MockRequest& request) {
      return request.path == route ? reply : engine.reply(request);
    });
  }

  MockEngine engine;
  MockServer http;
  std::string kind;
};

// Its model has f32 weights, for which the limits are tightest.
class ConformTest : public ProgramTest {
 protected:
  ConformTest() {
    for (const char* name : {"PLUMB_API_KEY", "PLUMB_ENGINE_API_KEY", "PLUMB_AGAINST_API_KEY"})
      launch.variables[name] = std::nullopt;
    launch.variables["PLUMB_PYTHON"] = "false";
    launch.variables["TMPDIR"] = home.path();
    plumb_json("synth --shape tiny --type f32 --seed 1 --out tiny.gguf").success();
  }

  // `cases` has blanks between its patterns.
  Words conform_words(const Words& flags, std::string_view cases) const {
    Words all = Words{"conform", model, "--threads", "1", "--exclude", "load/past-*"} + flags;
    for (const std::string& pattern : words(cases)) all = all + Words{"--case", pattern};
    return all;
  }
  Ending conform(const Words& flags, std::string_view cases) const {
    return plumb_json(conform_words(flags, cases));
  }
  // The document of a run in which a case has failed.
  Json failed_run(const Words& flags, std::string_view cases) const {
    const Ending ending = conform(flags, cases);
    EXPECT_EQ(ending.status, 1) << ending.out;
    return ending.json();
  }

  // The document of a run that has compared no logits, though it was to.
  Json unjudged_run(const Words& flags, std::string_view cases) const {
    const Ending ending = conform(flags, cases);
    EXPECT_EQ(ending.status, 3) << ending.out;
    EXPECT_TRUE(holds(ending.out, "no logits were compared"));
    return ending.json();
  }

  // From now on the model is of an architecture that we do not run.
  void rename_architecture() {
    std::string bytes = file_bytes(model);
    for (size_t at = 0; (at = bytes.find("llama", at)) != std::string::npos; at += 5) {
      if (bytes[at + 5] != '-') bytes[at] = 'x';  // But not in the pre-tokenizer's name.
    }
    model = folder.write("unknown.gguf", bytes);
  }

  std::string script(const std::string& text) const {
    return "sh " + shell_word(folder.write("engine.sh", text));
  }
  static std::string mocked(const std::string& rest) {
    return shell_word(PLUMB_MOCK_ENGINE) + " " + rest;
  }

  std::string model = folder.path("tiny.gguf");
};

}  // namespace plumb
