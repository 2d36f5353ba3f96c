// The part of XGrammar that reads and optimizes grammars, and what it leaves to its host.
#include "config.cc"
#include "fsm.cc"
#include "fsm_builder.cc"
#include "grammar.cc"
#include "grammar_builder.cc"
#include "grammar_functor.cc"
#include "grammar_parser.cc"
#include "grammar_printer.cc"
#include "regex_converter.cc"
#include "structural_tag.cc"
#include "suffix_automata.cc"
#include "support/recursion_guard.cc"

namespace xgrammar {

void LogFatalImpl(const std::string&, int, const std::string& message) {
  throw std::runtime_error(message);
}

void LogMessageImpl(const std::string&, int, int, const std::string&) {}

// Its converters of Lark and of schemas are left out: see schema_grammar.h.
Grammar LarkToGrammar(const std::string&, const std::optional<TokenizerInfo>&,
                      const std::vector<NamedGrammar>&) {
  throw std::runtime_error("Lark is not supported");
}

std::optional<JSONFormat> JSONFormatFromString(const std::string&) { return std::nullopt; }

Grammar JSONSchemaToGrammar(const std::string&, bool, std::optional<int>,
                            std::optional<std::pair<std::string, std::string>>, bool,
                            std::optional<int>, bool, JSONFormat, std::vector<std::string>) {
  throw std::runtime_error("a schema must be given as EBNF");
}

}  // namespace xgrammar
