#include "generate/constraints/grammar.h"

namespace plumb {

struct GrammarCompiler::State {
  Finding refusal = failure(Code::unsupported_feature, "this build cannot enforce a format", {},
                            "build with -DPLUMB_GRAMMARS=ON; see docs/install.md");
};

GrammarCompiler::GrammarCompiler(std::vector<std::string> /*pieces*/,
                                 std::vector<TokenId> /*stop_tokens*/)
    : state_(std::make_unique<State>()) {}

GrammarCompiler::~GrammarCompiler() = default;

bool GrammarCompiler::is_built() { return false; }

Result<std::shared_ptr<const Grammar>> GrammarCompiler::compile(const Json& /*format*/,
                                                                std::string_view /*client*/) const {
  return state_->refusal;
}

}  // namespace plumb
