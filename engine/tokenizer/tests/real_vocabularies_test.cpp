#include <cstdlib>
#include <iterator>
#include <sstream>

#include "conformance/test_support/scratch.h"
#include "formats/gguf_reader.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb {
namespace {

// The folder holds NAME.gguf with NAME.gguf.inp and NAME.gguf.out, as in llama.cpp's tests.
TEST(Tokenizer, PassesTheCasesOfRealVocabularies) {
  const char* folder = std::getenv("PLUMB_TOKENIZER_CASES");
  ASSERT_NE(folder, nullptr) << "PLUMB_TOKENIZER_CASES names no folder of cases";
  size_t cases = 0;
  for (const std::string& name : list_directory(folder)) {
    const std::string path = join_path(folder, name);
    if (!name.ends_with(".gguf") || !path_exists(path + ".inp")) continue;
    Findings warnings;
    const GgufFile file = must(read_gguf(must(open_file(path))));
    Vocabulary vocabulary = must(vocabulary_from_gguf(file.metadata, name, warnings));
    // The expected ids are llama.cpp's, and it leaves out the NFC that transformers applies.
    vocabulary.rules = must(rules_of(vocabulary));
    vocabulary.rules->nfc = false;
    const auto tokenizer = must(Tokenizer::create(vocabulary));
    constexpr std::string_view separator = "\n__ggml_vocab_test__\n";
    std::string texts = file_bytes(path + ".inp");
    std::istringstream lines(file_bytes(path + ".out"));
    for (std::string line; std::getline(lines, line); ++cases) {
      const std::string text = texts.substr(0, texts.find(separator));
      texts.erase(0, text.size() + separator.size());
      std::istringstream numbers(line);
      const Ids ids(std::istream_iterator<TokenId>(numbers), {});
      EXPECT_EQ(encode(*tokenizer, text, plain), ids) << name << ": " << text;
      EXPECT_EQ(tokenizer->decode(ids, {.remove_bos = false}), text) << name;
    }
    EXPECT_EQ(texts, "") << name;
  }
  EXPECT_GT(cases, 0U);
}

}  // namespace
}  // namespace plumb
