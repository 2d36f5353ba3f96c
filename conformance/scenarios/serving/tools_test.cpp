// Tool calls over HTTP. The suite's chat cases cover each family's free calls.
#include "base/strings.h"
#include "conformance/scenarios/serving/serving_fixture.h"
#include "generate/constraints/grammar.h"

namespace plumb {
namespace {

class ServedTools : public ServingTest {
 protected:
  static std::string body(const std::string& more) {
    return chat_body(R"(,"tools":[{"type":"function","function":{"name":"f"}}])" + more);
  }
};

TEST_F(ServedTools, AModelWithoutThemAnswersInTextAndSaysSo) {
  const ServerProcess server(launch);
  const Json plain = server.post(chat_route, chat_body()).json();
  EXPECT_TRUE(plain["findings"].is_null());
  const Json offered = server.post(chat_route, body(R"(,"store":true)")).json();
  EXPECT_EQ(text_of(offered["choices"]), text_of(plain["choices"]));
  finding_with(offered, "tools-ignored");
  finding_with(server.post(chat_route, body(R"(,"stream":true)")).events().back(), "tools-ignored");
}

TEST_F(ServedTools, ACallThatIsCutShortComesBackAsText) {
  if (!GrammarCompiler::is_built()) GTEST_SKIP() << "this build has no XGrammar";
  folder.write("marks.jinja", "{{ tools | tojson }} <tool_call> {{ messages[-1].content }}");
  const ServerProcess server(launch);
  const Json reply =
      server.post(chat_route, body(R"(,"tool_choice":"required","max_tokens":18)")).json();
  const Json& choice = reply["choices"].items().at(0);
  EXPECT_EQ(text_of(choice["finish_reason"]), "length");
  EXPECT_TRUE(trimmed(text_of(choice["message"]["content"])).starts_with("<tool_call>"));
  EXPECT_TRUE(choice["message"]["tool_calls"].is_null());
  finding_with(reply, "bad-tool-call");
}

TEST_F(ServedTools, ASchemaIsRefusedOnlyIfItHasToBeEnforced) {
  folder.write("marks.jinja", "{{ tools | tojson }} <tool_call> {{ messages[-1].content }}");
  const ServerProcess server(launch);
  const std::string tools = R"(,"tools":[{"type":"function","function":{"name":"f","parameters":)"
                            R"({"properties":{"a":{"not":{"type":"null"}}}}}}])";
  server.post(chat_route, chat_body(tools)).json();
  const Json error = server.post(chat_route, chat_body(tools + R"(,"tool_choice":"required")"))
                         .error(400, "bad-request");
  EXPECT_NE(text_of(error).find(R"("keyword":"not")"), std::string::npos) << text_of(error);
  EXPECT_NE(text_of(error).find("tools[0].function.parameters"), std::string::npos);
}

}  // namespace
}  // namespace plumb
