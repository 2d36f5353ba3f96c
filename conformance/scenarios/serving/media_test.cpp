// Images and audio in requests.
#include "base/base64.h"
#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

const std::string towers = PLUMB_FIXTURES "/vision/";
const std::string sounds = PLUMB_FIXTURES "/audio/";

class ServedMedia : public ServingTest {
 protected:
  static std::string url_of(const std::string& path) {
    return "data:application/octet-stream;base64," + to_base64(file_bytes(path));
  }
  static Json image_at(const std::string& url) {
    return Json::Object{{"type", "image_url"}, {"image_url", Json::Object{{"url", url}}}};
  }
  static Json image(const char* name) { return image_at(url_of(towers + name)); }
  static Json clip_of(const std::string& bytes) {
    return Json::Object{
        {"type", "input_audio"},
        {"input_audio", Json::Object{{"data", to_base64(bytes)}, {"format", "wav"}}}};
  }
  static Json text(const char* words) { return Json::Object{{"type", "text"}, {"text", words}}; }
  static Json from(const char* role, const Json& content) {
    return Json::Object{{"role", role}, {"content", content}};
  }
  static Json user(const Json::Array& parts) { return from("user", parts); }

  static std::string asking(const Json::Array& messages, const std::string& more = "") {
    return chat_body(R"(,"max_tokens":6,"ignore_eos":true,"return_token_ids":true,"messages":)" +
                     text_of(messages) + more);
  }
  static std::string ids_in(const Json& reply) {
    return text_of(reply["choices"].items().at(0)["token_ids"]);
  }
  static uint64_t cached_in(const Json& reply) {
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"].count().value();
  }
  static uint64_t encoded_by(const ServerProcess& server) {
    const std::string metrics = server.get("/metrics").body;
    return std::stoul(metrics.substr(metrics.find("} ", metrics.find("media_total{")) + 2));
  }

  void expect_as_run(const Json& reply, const std::string& line) const {
    const Json run =
        plumb_json(
            words("run " + line + " --steps 6 --ignore-eos --temperature 0.9 --seed 7 --threads 1"))
            .success();
    EXPECT_EQ(ids_in(reply), text_of(run["ids"]));
    EXPECT_EQ(reply["usage"]["prompt_tokens"].count(), run["prompt_tokens"].count());
  }

  static void expect_refused(const ServerProcess& server, const Json::Array& parts,
                             const char* code, const char* reason, size_t part = 0) {
    const Json error = server.post(chat_route, asking({user(parts)})).error(400, code);
    EXPECT_EQ(text_of(error["param"]), fmt::format("messages[0].content[{}]", part));
    EXPECT_TRUE(contains(text_of(error["message"]), reason)) << text_of(error);
  }

  // Silence in 8 bits, at 100 samples a second.
  static std::string slow_wav(uint32_t seconds) {
    std::string bytes;
    const auto put = [&](const char* tag, std::initializer_list<uint32_t> values) {
      bytes += tag;
      for (const uint32_t value : values)
        for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(value >> shift);
    };
    put("RIFF", {36 + 100 * seconds});
    put("WAVEfmt ", {16, 0x10001, 100, 100, 0x80001});
    put("data", {100 * seconds});
    return bytes.append(size_t{100} * seconds, '\x80');
  }

  const std::string audio_model = towers + "gemma3";
  const std::string audio_flags = "--mmproj " + sounds + "ultravox.gguf ";
};

TEST_F(ServedMedia, ImagesGiveTheTokensOfRunInEveryFamily) {
  const Json::Array messages = {user({image("wide.png"), text("And <image>?"), image("tall.png")}),
                                from("assistant", "Two"), user({text("This"), image("wide.png")})};
  folder.write("talk.json", text_of(messages));
  for (const std::string family : {"idefics3", "qwen3vl", "qwen35", "gemma3", "gemma4"}) {
    SCOPED_TRACE(family);
    const std::string model = towers + family;
    std::string flags = "--chat-template " + model + "/chat_template.jinja";
    if (family == "qwen35")
      flags = "--chat-template marks.jinja --mmproj " + model + "-mmproj.gguf";
    const ServerProcess server(launch, flags, model);
    expect_as_run(server.post(chat_route, asking(messages)).json(),
                  model + " " + flags + " --messages talk.json");
    EXPECT_EQ(encoded_by(server), 2U);
  }
}

TEST_F(ServedMedia, OnlyTheSameClientReusesAnImageAndOnlyTheSameImage) {
  const ServerProcess server(launch, "", towers + "gemma3");
  const Json question = user({image("wide.png"), text("What?")});
  const Json first = server.post(chat_route, asking({question})).json();
  const Json::Array later = {question, from("assistant", "A"), from("user", "Why?")};
  const Json warm = server.post(chat_route, asking(later)).json();
  const Json other =
      server.post(chat_route, asking({user({image("tall.png"), text("What?")})})).json();
  // The two images give the same ids, and the cache is reused only up to where they start.
  ASSERT_EQ(other["usage"]["prompt_tokens"].count(), first["usage"]["prompt_tokens"].count());
  EXPECT_NE(ids_in(other), ids_in(first));
  EXPECT_GT(cached_in(warm), cached_in(other) + 4);
  EXPECT_EQ(encoded_by(server), 2U);

  uint64_t encoded = 2;
  for (const char* more : {R"(,"user":"another")", R"(,"cache_prompt":false)"}) {
    const Json cold = server.post(chat_route, asking(later, more)).json();
    EXPECT_EQ(cached_in(cold), 0U);
    EXPECT_EQ(ids_in(cold), ids_in(warm));
    EXPECT_EQ(encoded_by(server), ++encoded);
  }
}

TEST_F(ServedMedia, RequestsAtOnceGetWhatTheyGetAlone) {
  const ServerProcess server(launch, "--parallel 2", towers + "gemma4");
  const auto ask = [&](size_t i) {
    const Json message = user({image(i % 2 == 0 ? "wide.png" : "tall.png"), text("What?")});
    return asking({message}, fmt::format(R"(,"user":"{}")", i));
  };
  const std::string alone[] = {ids_in(server.post(chat_route, ask(100)).json()),
                               ids_in(server.post(chat_route, ask(101)).json())};
  std::vector<std::unique_ptr<RawClient>> clients;
  for (size_t i = 0; i < 6; ++i) {
    const RawClient leaves(server.port, raw_post(chat_route, ask(i + 10)));
    clients.push_back(std::make_unique<RawClient>(server.port, raw_post(chat_route, ask(i))));
  }
  for (size_t i = 0; i < 6; ++i) EXPECT_EQ(ids_in(clients[i]->last_answer().json()), alone[i % 2]);
}

TEST_F(ServedMedia, WhatCannotBeReadIsRefusedBeforeAnythingIsEncoded) {
  const ServerProcess server(launch, "--ctx 64", towers + "gemma3");
  const std::string path = towers + "wide.png";
  for (const std::string& url :
       {fmt::format("http://127.0.0.1:{}/v1/models", server.port), "file://" + path, path}) {
    expect_refused(server, {image_at(url)}, "bad-request", "fetches no URL and opens no file");
  }
  expect_refused(server, {Json::Object{{"type", "image"}, {"path", path}}}, "bad-request",
                 "inline");
  EXPECT_FALSE(contains(server.get("/metrics").body, "/v1/models"));
  expect_refused(server, {image_at("data:image/png;base64,!")}, "bad-request", "base64");
  const std::string cut = "data:image/png;base64," + to_base64(file_bytes(path).substr(0, 200));
  expect_refused(server, {image("wide.png"), image_at(cut)}, "bad-image", "cut short", 1);
  expect_refused(server, {clip_of(slow_wav(1))}, "bad-request", "no audio encoder");
  expect_refused(server, Json::Array(65, image("tall.png")), "bad-request", "limit of 64", 64);
  server.post(chat_route, asking({user(Json::Array(40, image("tall.png")))}))
      .error(400, "context-overflow");

  std::string huge = file_bytes(PLUMB_FIXTURES "/images/rgb.jpg");
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\x24\x01\x24\x01");  // 9217 by 9217 pixels.
  huge.insert(huge.size() - 2, 1 << 20, 'x');
  expect_refused(server, {image_at("data:;base64," + to_base64(huge))}, "limit-exceeded",
                 "more pixels than the server takes");
  EXPECT_EQ(encoded_by(server), 0U);
}

TEST_F(ServedMedia, AModelWithoutATowerSaysSo) {
  expect_refused(ServerProcess(launch), {image("wide.png")}, "bad-request", "no vision tower");
  expect_refused(ServerProcess(launch, "--no-mmproj", towers + "gemma3"), {image("wide.png")},
                 "bad-request", "no vision tower");
  plumb_json(words("serve small.gguf --port 0 --mmproj " + towers + "gemma3-mmproj.gguf"))
      .failure("projector-mismatch");
}

TEST_F(ServedMedia, ATowerIsPlannedInMemoryAndAFoldersOwnMayBeLeftOut) {
  const std::string model = towers + "gemma3";
  const std::string flags = "--memory-limit 160M";
  ServerProcess server(launch, flags, model);
  EXPECT_EQ(server.post(chat_route, chat_body()).status, 200);
  expect_refused(server, {image("wide.png")}, "bad-request", "no vision tower");
  server.program.send(SIGTERM);
  EXPECT_TRUE(contains(server.program.finish().err, "going on without images"));
  plumb_json(words("serve " + model + " " + flags + " --port 0 --mmproj " + model + "-mmproj.gguf"))
      .failure("insufficient-memory");
}

TEST_F(ServedMedia, TheBodyMayHoldSeveralPhotos) {
  const ServerProcess server(launch, "", towers + "gemma3");
  const std::string head =
      "POST /v1/responses HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ";
  EXPECT_NO_THROW(RawClient(server.port, fmt::format("{}{}\r\n\r\n", head, 64 << 20))
                      .read_until("100 Continue"));
  RawClient(server.port, fmt::format("{}{}\r\n\r\n", head, (64 << 20) + 1))
      .last_answer()
      .error(413, "bad-request");
}

TEST_F(ServedMedia, ResponsesTakeImagesAndTokensCanBeLimited) {
  const Json part =
      Json::Object{{"type", "input_image"}, {"image_url", url_of(towers + "wide.png")}};
  const auto body_with = [](const Json& given) {
    return text_of(Json::Object{{"instructions", "Look"},
                                {"input", Json::Array(1, user({given}))},
                                {"max_output_tokens", 1}});
  };
  const auto tokens_from = [&](const ServerProcess& server) {
    return server.post("/v1/responses", body_with(part)).json()["usage"]["input_tokens"].count();
  };
  const ServerProcess server(launch, "", towers + "qwen3vl");
  const Json::Array as_chat = {from("system", "Look"), user({image("wide.png")})};
  EXPECT_EQ(tokens_from(server), server.post("/tokenize", asking(as_chat)).json()["count"].count());
  EXPECT_LT(tokens_from(ServerProcess(launch, "--image-max-tokens 4", towers + "qwen3vl")),
            tokens_from(server));
  const Json stored = Json::Object{{"type", "input_image"}, {"file_id", "file-1"}};
  EXPECT_EQ(
      text_of(server.post("/v1/responses", body_with(stored)).error(400, "bad-request")["param"]),
      "input[0].content[0]");
}

TEST_F(ServedMedia, AudioGivesTheTokensOfRun) {
  const ServerProcess server(launch, audio_flags + "--ctx 1024", audio_model);
  const Json wav = clip_of(file_bytes(sounds + "clip.wav"));
  const Json question = user({text("Hear"), wav, text("this")});
  const Json reply = server.post(chat_route, asking({question})).json();
  expect_as_run(reply,
                audio_model + " " + audio_flags + "--audio " + sounds +
                    "clip.wav --chat-template marks.jinja --chat --prompt Hear<|audio|>this");

  const Json flac = Json::Object{
      {"type", "audio_url"}, {"audio_url", Json::Object{{"url", url_of(sounds + "clip.flac")}}}};
  const Json later =
      server
          .post(chat_route,
                asking({question, from("assistant", "A"), user({flac, text("<|audio|>")})}))
          .json();
  EXPECT_GT(cached_in(later), 188U);
  EXPECT_GT(later["usage"]["prompt_tokens"].count(), 2 * 188U);
  EXPECT_EQ(encoded_by(server), 2U);

  expect_refused(server, {clip_of("RIFF")}, "bad-audio", "audio");
  expect_refused(server, {clip_of(slow_wav(300)), clip_of(slow_wav(301))}, "limit-exceeded",
                 "more audio than the server takes", 1);
  expect_refused(server, {image("wide.png")}, "bad-request", "no vision tower");
  server.post(chat_route, asking({user({clip_of(slow_wav(600))})})).error(400, "context-overflow");
  EXPECT_EQ(encoded_by(server), 2U);
}

}  // namespace
}  // namespace plumb
