#pragma once

#include <fmt/core.h>

#include "conformance/scenarios/nodes/nodes_fixture.h"
#include "conformance/scenarios/serving/client.h"

namespace plumb {

// A `plumb serve` on a free loopback port.
struct ServerProcess : ApiClient {
  ServerProcess(const Launch& launch, const std::string& flags = "",
                const std::string& model = "small.gguf")
      : program(words("serve " + model +
                      " --chat-template marks.jinja --port 0 --threads 1 --quiet " + flags),
                launch) {
    program.wait_until([&](const Ending& so_far) {
      if (!so_far.out.ends_with('\n')) return false;
      port = std::stoi(so_far.out.substr(so_far.out.rfind(':') + 1));
      return true;
    });
  }

  Program program;
};

class ServingTest : public NodesTest {
 protected:
  static constexpr const char* long_context = "--ctx 100000 ";

  ServingTest() {
    launch.variables["PLUMB_API_KEY"] = std::nullopt;
    folder.write("marks.jinja",
                 "{{ bos_token }}{% for m in messages %}{{ m.role }}:{{ m.content }}{{ eos_token }}"
                 "{% endfor %}assistant:");
  }

  // `more` starts with a comma, and overrides what is here.
  static std::string text_body(const std::string& more = "") {
    return R"({"prompt":"Hello","max_tokens":12,"temperature":0.9,"seed":7)" + more + "}";
  }
  static std::string chat_body(const std::string& more = "") {
    return R"({"messages":[{"role":"user","content":"Hello"}],)"
           R"("max_tokens":12,"temperature":0.9,"seed":7)" +
           more + "}";
  }

  // It needs `long_context`.
  static std::string endless_post(bool streams) {
    return raw_post(
        text_route,
        text_body(fmt::format(R"(,"max_tokens":99000,"ignore_eos":true,"stream":{})", streams)));
  }

  // What `plumb run` makes of the same request as text_body() or, with a template, chat_body().
  std::string run_text(const std::string& flags = "", uint64_t seed = 7) const {
    const std::string line = fmt::format(
        "run small.gguf --prompt Hello --steps 12 --temperature 0.9 --threads 1 --seed {} {}", seed,
        flags);
    return text_of(plumb_json(words(line)).success()["text"]);
  }
};

}  // namespace plumb
