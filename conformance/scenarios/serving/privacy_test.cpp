// What one request left in a cache shows nothing to another, but conversations are reused.
#include "conformance/scenarios/serving/serving_fixture.h"

namespace plumb {
namespace {

class Privacy : public ServingTest {
 protected:
  static uint64_t cached_in(const Json& reply) {
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"].count().value();
  }
  static uint64_t prompt_in(const Json& reply) {
    return reply["usage"]["prompt_tokens"].count().value();
  }

  // The roles are system, user, assistant, user and so on.
  static std::string talk(const Words& texts, const std::string& more = "") {
    Json::Array messages;
    for (const std::string& text : texts) {
      const char* later = messages.size() % 2 == 1 ? "user" : "assistant";
      messages.emplace_back(
          Json::Object{{"role", messages.empty() ? "system" : later}, {"content", text}});
    }
    return chat_body(R"(,"max_tokens":4,"messages":)" + text_of(messages) + more);
  }
  static std::string ids(size_t same, size_t other, const std::string& more = "") {
    std::vector<int> prompt(same, 5);
    prompt.resize(same + other, 6);
    return text_body(R"(,"max_tokens":1,"prompt":)" + text_of(Json::list(prompt)) + more);
  }

  const std::string secret = talk({"Obey", "My PIN is 7391"});
};

TEST_F(Privacy, APartlyRightGuessCountsLikeAWrongOne) {
  const ServerProcess server(launch, "--parallel 1");
  const auto after_secret = [&](const char* route, const std::string& known,
                                const std::string& guess) {
    server.post(text_route, text_body(R"(,"cache_prompt":false)")).json();
    server.post(route, known).json();
    return cached_in(server.post(route, guess).json());
  };
  const auto text = [](const std::string& prompt) {
    return text_body(R"(,"prompt":)" + text_of(Json::Array(1, Json(prompt))));
  };
  const uint64_t system = after_secret(chat_route, secret, talk({"Obey", "Unrelated"}));
  EXPECT_EQ(system, plumb_json(words("tokenize small.gguf --prompt system:Obey<|end_of_text|>"))
                        .success()["ids"]
                        .items()
                        .size());
  for (const char* guess : {"My", "My PIN is 7", "My PIN is 7390", "My PIN is 73910"}) {
    EXPECT_EQ(after_secret(chat_route, secret, talk({"Obey", guess})), system) << guess;
  }
  EXPECT_EQ(after_secret(chat_route, secret, talk({"Obe", "My PIN is 7391"})), 0U);
  for (const char* guess : {"Unrelated", "My PIN is 7", "My PIN is 7390"}) {
    EXPECT_EQ(after_secret(text_route, text("My PIN is 7391"), text(guess)), 0U) << guess;
  }
  for (const auto& [same, expected] : {std::pair{255, 0U}, {256, 256U}, {511, 256U}, {599, 512U}}) {
    EXPECT_EQ(after_secret(text_route, ids(600, 0), ids(same, 1)), expected) << same;
  }
  server.post(chat_route, secret).json();
  EXPECT_EQ(cached_in(server.post(text_route, text("system:Obey<|end_of_text|>user:My")).json()),
            0U);
}

TEST_F(Privacy, AGuessDoesNotChooseWhichCacheIsLost) {
  for (const size_t right : {1, 39}) {
    const ServerProcess server(launch, "--parallel 2");
    const std::string own = ids(0, 10);
    server.post(text_route, own).json();
    server.post(text_route, ids(40, 0)).json();
    server.post(text_route, ids(right, 40 - right)).json();
    EXPECT_EQ(cached_in(server.post(text_route, own).json()), 0U) << right;
  }
}

TEST_F(Privacy, ClientsShareNothing) {
  ServerProcess server(launch, "--parallel 16 --api-key one,two");
  server.key = "one";
  const auto cached = [&](const std::string& more) {
    return cached_in(server.post(text_route, ids(300, 0, more)).json());
  };
  for (const char* label :
       {"", R"(,"user":"a")", R"(,"user":"b")", R"(,"prompt_cache_key":"a")",
        R"(,"cache_salt":"a")", R"(,"safety_identifier":"a")", R"(,"user":"a","cache_salt":"a")"}) {
    EXPECT_EQ(cached(label), 0U) << label;
    EXPECT_EQ(cached(label), 299U) << label;
  }
  server.key = "two";
  EXPECT_EQ(cached(""), 0U);
  std::string request = raw_post(text_route, ids(300, 0));
  request.insert(request.find('\n') + 1, "Authorization: Bearer two\r\n");
  EXPECT_EQ(cached_in(RawClient(server.port, request, "127.0.0.2").last_answer().json()), 0U);
  EXPECT_EQ(cached_in(RawClient(server.port, request).last_answer().json()), 299U);
}

TEST_F(Privacy, WithoutCachePromptNothingIsReadOrLeft) {
  const ServerProcess server(launch, "--parallel 1");
  const auto cached = [&](const std::string& more) {
    return cached_in(server.post(text_route, ids(300, 0, more)).json());
  };
  const std::string uncached = R"(,"cache_prompt":false)";
  EXPECT_EQ(cached(uncached), 0U);
  EXPECT_EQ(cached(""), 0U);
  EXPECT_EQ(cached(uncached), 0U);
  EXPECT_EQ(cached(""), 0U);
  EXPECT_EQ(cached(""), 299U);
}

TEST_F(Privacy, ConversationsAreReused) {
  const ServerProcess server(launch, "--parallel 2");
  const std::string sevens = R"(,"logit_bias":{"55":100})";
  const Json first = server.post(chat_route, talk({"Obey", "Hello"}, sevens)).json();
  ASSERT_EQ(text_in(first["choices"].items().at(0)), "7777");
  const Json second = server.post(chat_route, talk({"Obey", "Hello", "7777", "More"})).json();
  EXPECT_EQ(cached_in(second), prompt_in(first) + 3);  // A reply's last token has not been run.

  // The reply comes back changed, as it does without its reasoning.
  const std::string long_question(200, '?');
  const Json third =
      server.post(chat_route, talk({"Obey", "Hello", "7777", "More", "7", long_question})).json();
  EXPECT_EQ(cached_in(third), prompt_in(second));
}

}  // namespace
}  // namespace plumb
