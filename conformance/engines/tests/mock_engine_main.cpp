// The mock engines as a program, for `plumb conform` to start:
//
//   mock_engine command MODEL
//   mock_engine serve MODEL PORT    as llama-server; `serve-and-die` is killed by a completion
//   mock_engine ollama MODEL PORT
//   mock_engine perplexity FLAGS    as dllama
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <iostream>

#include "base/json_text.h"
#include "conformance/engines/programs.h"
#include "conformance/engines/tests/mock_engines.h"
#include "conformance/test_support/expect.h"
#include "platform/file.h"

namespace plumb {
namespace {

void obey_commands(const std::string& model) {
  MockEngine engine(model, MockKind::llama_server);
  const Json hello = Json::Object{{"protocol", 1},
                                  {"name", "mock"},
                                  {"same_bits", true},
                                  {"context", MockEngine::context},
                                  {"ops", Json::Array{"logits", "tokenize"}}};
  std::cout << "a line of its log\n" << to_json_text(hello) << '\n' << std::flush;
  for (std::string line; std::getline(std::cin, line);)
    std::cout << to_json_text(engine.command_reply(must(parse_json(line, "request")))) << '\n'
              << std::flush;
}

void serve_model(const std::string& model, int port, const std::string& mode) {
  MockEngine engine(model, mode == "ollama" ? MockKind::ollama : MockKind::llama_server);
  const MockServer server(port, [&](const MockRequest& request) {
    if (mode == "serve-and-die" && request.path == "/completion") {
      std::cerr << "the last words\n";
      ::kill(::getpid(), SIGKILL);
    }
    return engine.reply(request);
  });
  ::pause();
}

void print_scores(const std::vector<std::string>& words) {
  const auto after = [&](const char* flag) {
    return words.at(std::ranges::find(words, flag) - words.begin() + 1);
  };
  MockEngine engine(after("--model"), MockKind::llama_server);
  const auto file =
      must(read_dllama_tokenizer(*must(open_file(after("--tokenizer"))), std::nullopt));
  const std::vector<TokenId> ids = dllama_ids(file, after("--prompt"));
  for (auto next = ids.begin() + 1; next != ids.end(); ++next) {
    fmt::print("{:5} / {}, prob={:f}\n", next - ids.begin(), ids.size() - 1,
               std::exp(engine.log_probabilities({ids.begin(), next})[*next]));
  }
}

}  // namespace
}  // namespace plumb

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  if (words.at(0) == "command") {
    plumb::obey_commands(words.at(1));
  } else if (words.at(0) == "perplexity") {
    plumb::print_scores(words);
  } else {
    plumb::serve_model(words.at(1), std::stoi(words.at(2)), words.at(0));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
