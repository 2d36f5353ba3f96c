#include <map>

#include "conformance/test_support/scratch.h"
#include "tokenizer/tests/tokenizer_support.h"

namespace plumb {
namespace {

using Files = std::map<std::string, std::string>;

// A later member of a JSON object replaces an earlier one, which is how the tests vary this.
std::string tokenizer_json(const std::string& root = "", const std::string& model = "") {
  return R"({"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false},
    "added_tokens":[{"id":3,"content":"<s>","special":true},{"id":4,"content":"</s>","special":true},
                    {"id":5,"content":"<|im_end|>","special":true}],
    "model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":["a b"])" +
         (model.empty() ? "" : "," + model) + "}" + (root.empty() ? "" : "," + root) + "}";
}

Result<Vocabulary> from_files(Files files, Findings& warnings) {
  files.emplace("tokenizer.json", tokenizer_json());
  const ScratchFolder folder;
  for (const auto& [name, text] : files) folder.write(name, text);
  return vocabulary_from_hugging_face(*disk_folder(folder.path()), warnings);
}

std::string refused_key(const std::string& json, Code code) {
  Findings warnings;
  const Finding finding = must_fail(from_files({{"tokenizer.json", json}}, warnings), code);
  return std::string(finding.evidence["key"].text().value_or("none"));
}

Metadata small_gguf() {
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", Value::of("gpt2"));
  metadata.set("tokenizer.ggml.pre", Value::of("llama3"));
  metadata.set("tokenizer.ggml.tokens", Value::array_of({"a", "b", "ab", "<s>", "<|eot_id|>"}));
  metadata.set("tokenizer.ggml.token_type", Value::array_of(std::vector{1, 1, 1, 3, 3}));
  metadata.set("tokenizer.ggml.merges", Value::array_of(std::vector<std::string>{"a b"}));
  metadata.set("tokenizer.ggml.bos_token_id", Value::of(3U));
  return metadata;
}

TEST(HuggingFaceVocabulary, GathersSpecialTokensFromEveryFile) {
  Findings warnings;
  const Vocabulary vocabulary =
      must(from_files({{"tokenizer_config.json", R"({"eos_token":"</s>","added_tokens_decoder":
          {"7":{"content":"<y>"},"6":{"content":"<x>"},"3":{"content":"<s>"}}})"},
                       {"special_tokens_map.json", R"({"bos_token":{"content":"<s>"}})"},
                       {"generation_config.json", R"({"eos_token_id":[6,4]})"},
                       {"config.json", R"({"bos_token_id":0,"eos_token_id":1})"}},
                      warnings));
  EXPECT_EQ(evidence_of(warnings, "key"), "[]");
  EXPECT_EQ(vocabulary.bos, 3U);
  EXPECT_EQ(vocabulary.eos, 4U);
  EXPECT_EQ(vocabulary.stop_tokens, (Ids{1, 4, 5, 6}));
  EXPECT_EQ(vocabulary.kinds[3], TokenKind::control);
  EXPECT_EQ(encode(vocabulary, "ab<y><x>"), (Ids{2, 7, 6}));
}

TEST(HuggingFaceVocabulary, SuggestedSamplingSurvivesGguf) {
  Findings warnings;
  const Vocabulary vocabulary = must(from_files(
      {{"generation_config.json", R"({"temperature":0.6,"top_k":20,"repetition_penalty":1.05})"}},
      warnings));
  const SuggestedSampling expected = {
      {"temperature", 0.6}, {"top_k", 20}, {"repeat_penalty", 1.05}, {"repeat_last_n", -1}};
  EXPECT_EQ(vocabulary.sampling, expected);
  Metadata metadata;
  must(vocabulary_to_gguf(vocabulary, vocabulary.tokens.size(), metadata, warnings));
  EXPECT_EQ(metadata.find("general.sampling.top_k")->type, ValueType::i32);
  EXPECT_EQ(must(vocabulary_from_gguf(metadata, "a", warnings)).sampling, expected);
}

TEST(HuggingFaceVocabulary, FindsTheChatTemplate) {
  Findings warnings;
  Files files = {{"tokenizer_config.json", R"({"chat_template":"one"})"}};
  EXPECT_EQ(must(from_files(files, warnings)).chat_template, "one");
  files["tokenizer_config.json"] = R"({"chat_template":[{"name":"tools","template":"other"},
                                                        {"name":"default","template":"two"}]})";
  EXPECT_EQ(must(from_files(files, warnings)).chat_template, "two");
  files["chat_template.jinja"] = "three";
  EXPECT_EQ(must(from_files(files, warnings)).chat_template, "three");
}

TEST(HuggingFaceVocabulary, WarnsOfWhatItDoesNotFollow) {
  Findings warnings;
  const std::string json = tokenizer_json(
      R"("truncation":{"max_length":1},"added_tokens":[{"id":4000000000,"content":"<s>"}])");
  const Vocabulary vocabulary =
      must(from_files({{"tokenizer.json", json},
                       {"tokenizer_config.json", R"({"add_bos_token":true,"bos_token":"<no>"})"},
                       {"config.json", R"({"eos_token_id":[-1,99]})"}},
                      warnings));
  EXPECT_EQ(evidence_of(warnings, "key"),
            R"(["added_tokens.0","bos_token","eos_token_id","truncation","add_bos_token"])");
  EXPECT_EQ(encode(vocabulary, "ab<s>"), (Ids{2, 3}));
}

TEST(HuggingFaceVocabulary, LeavesGapsUnused) {
  Findings warnings;
  const std::string json =
      tokenizer_json(R"("added_tokens":[])", R"("vocab":{"a":0,"b":1,"ab":4})");
  const Vocabulary vocabulary = must(from_files({{"tokenizer.json", json}}, warnings));
  EXPECT_EQ(vocabulary.kinds[3], TokenKind::unused);
  EXPECT_EQ(encode(vocabulary, "ab"), Ids{4});
}

TEST(HuggingFaceVocabulary, RefusesWhatWouldChangeIds) {
  for (const auto& [key, value] : Files{{"type", R"("Unigram")"},
                                        {"byte_fallback", "true"},
                                        {"dropout", "0.1"},
                                        {"continuing_subword_prefix", R"("##")"},
                                        {"end_of_word_suffix", R"("</w>")"}}) {
    EXPECT_EQ(refused_key(tokenizer_json("", '"' + key + "\":" + value), Code::unsupported_feature),
              "model." + key);
  }
  for (const auto& [key, root] :
       Files{{"normalizer.normalizers.1.type",
              R"("normalizer":{"type":"Sequence","normalizers":[{"type":"NFC"},{"type":"NFKC"}]})"},
             {"pre_tokenizer.type", R"("pre_tokenizer":{"type":"Metaspace"})"},
             {"pre_tokenizer", R"("pre_tokenizer":null)"},
             {"post_processor.type", R"("post_processor":{"type":"New"})"},
             {"post_processor.special_tokens.s.ids.1",
              R"("post_processor":{"type":"TemplateProcessing","special_tokens":{"s":{"ids":[3,4]}},
                "single":[{"SpecialToken":{"id":"s"}},{"Sequence":{"id":"A"}}]})"}}) {
    EXPECT_EQ(refused_key(tokenizer_json(root), Code::unsupported_feature), key);
  }
}

TEST(HuggingFaceVocabulary, NamesTheMalformedValue) {
  for (const auto& [key, model] : Files{{"model.vocab", R"("vocab":[])"},
                                        {"model.vocab.huge", R"("vocab":{"huge":4000000000})"},
                                        {"model.vocab.minus", R"("vocab":{"minus":-1})"},
                                        {"model.vocab.same", R"("vocab":{"a":0,"same":0})"},
                                        {"model.vocab.twice", R"("vocab":{"twice":0,"twice":1})"},
                                        {"model.merges", R"("merges":7)"},
                                        {"model.merges.0", R"("merges":[["a"]])"},
                                        {"model.ignore_merges", R"("ignore_merges":"yes")"}}) {
    EXPECT_EQ(refused_key(tokenizer_json("", model), Code::bad_tokenizer), key);
  }
  for (const auto& [key, root] :
       Files{{"added_tokens", R"("added_tokens":{})"},
             {"added_tokens.0.content", R"("added_tokens":[7])"},
             {"pre_tokenizer.pattern.Regex", R"("pre_tokenizer":{"type":"Split"})"},
             {"post_processor.cls.1",
              R"("post_processor":{"type":"BertProcessing","cls":["<s>",99]})"}}) {
    EXPECT_EQ(refused_key(tokenizer_json(root), Code::bad_tokenizer), key);
  }
}

TEST(HuggingFaceVocabulary, ReadsVocabAndMergesWithoutTokenizerJson) {
  const ScratchFolder folder;
  Findings warnings;
  const auto read = [&] {
    return vocabulary_from_hugging_face(*disk_folder(folder.path()), warnings);
  };
  folder.write("vocab.json", R"({"a":0,"b":1,"ab":2,"<|endoftext|>":3})");
  must_fail(read(), Code::file_not_found);
  folder.write("merges.txt", "#version: 0.2\r\na b\r\n");
  folder.write("added_tokens.json", R"({"<y>":5,"<x>":4})");
  EXPECT_EQ(must(read()).pre_tokenizer, "gpt-2");
  EXPECT_EQ(encode(must(read()), "ab<|endoftext|><y>ba"), (Ids{2, 3, 5, 1, 0}));
  folder.write("tokenizer_config.json",
               R"({"tokenizer_class":"Qwen2Tokenizer","eos_token":"<x>"})");
  EXPECT_EQ(must(read()).pre_tokenizer, "qwen2");
  EXPECT_EQ(must(read()).stop_tokens, (Ids{3, 4}));
  EXPECT_EQ(must(read()).kinds[4], TokenKind::control);
  EXPECT_EQ(evidence_of(warnings, "key"), "[]");
  folder.write("tokenizer_config.json", R"({"tokenizer_class":"CLIPTokenizer"})");
  must_fail(read(), Code::unsupported_feature);
}

TEST(HuggingFaceVocabulary, KnowsQwen35ByItsClassOrItsModelType) {
  const ScratchFolder folder;
  folder.write("vocab.json", R"({"a":0,"b":1,"<|endoftext|>":2})");
  folder.write("merges.txt", "");
  const auto read = [&](const std::string& tokenizer_class, const std::string& model_type) {
    folder.write("tokenizer_config.json",
                 R"({"added_tokens_decoder":{"3":{"content":"<|im_end|>","special":true}},)"
                 R"("tokenizer_class":")" +
                     tokenizer_class + R"("})");
    folder.write("config.json",
                 R"({"text_config":{"eos_token_id":1},"model_type":")" + model_type + R"("})");
    Findings warnings;
    return must(vocabulary_from_hugging_face(*disk_folder(folder.path()), warnings));
  };
  EXPECT_EQ(read("Qwen3_5Tokenizer", "other").pre_tokenizer, "qwen35");
  EXPECT_EQ(read("Qwen2Tokenizer", "qwen3_next").pre_tokenizer, "qwen2");
  for (const char* type : {"qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text"}) {
    const Vocabulary vocabulary = read("Qwen2Tokenizer", type);
    EXPECT_EQ(vocabulary.stop_tokens, (Ids{1, 2, 3})) << type;
    Findings warnings;
    EXPECT_EQ(through_gguf(vocabulary, warnings).pre_tokenizer, "qwen35") << type;
    EXPECT_EQ(evidence_of(warnings, "feature"), "[]") << type;
  }
}

TEST(GgufVocabulary, TakesDefaultsFromThePreTokenizer) {
  Metadata metadata = small_gguf();
  Findings warnings;
  EXPECT_EQ(encode(must(vocabulary_from_gguf(metadata, "a", warnings)), "ab"), (Ids{3, 2}));
  metadata.set("tokenizer.ggml.add_bos_token", Value::of(false));
  metadata.set("tokenizer.ggml.eom_token_id", Value::of(1U));
  const Vocabulary vocabulary = must(vocabulary_from_gguf(metadata, "a", warnings));
  EXPECT_EQ(encode(vocabulary, "ab"), Ids{2});
  EXPECT_EQ(vocabulary.stop_tokens, (Ids{1, 4}));
  EXPECT_TRUE(warnings.empty());
}

TEST(HuggingFaceVocabulary, NamesTheFaultInAFileOfRanks) {
  const auto fault = [](const Files& files, Code code, const char* name) {
    const ScratchFolder folder;
    for (const auto& [file, text] : files) folder.write(file, text);
    Findings warnings;
    const auto read = vocabulary_from_hugging_face(*disk_folder(folder.path()), warnings);
    return to_json_text(must_fail(read, code).evidence[name]);
  };
  for (const std::string line : {"Yg== 2", "Yg==", "Yg 1", "Y?== 1", "==== 1", "1"}) {
    const Files files = {{"tiktoken.model", "YQ== 0\r\n" + line},
                         {"tokenizer_config.json", R"({"tokenizer_class":"TikTokenTokenizer"})"}};
    EXPECT_EQ(fault(files, Code::bad_tokenizer, "token"), "1") << line;
  }
  EXPECT_EQ(fault({{"tiktoken.model", "YQ== 0"}}, Code::unsupported_feature, "key"),
            R"("tokenizer_class")");
  EXPECT_EQ(fault({{"tekken.json", "{}"}}, Code::unsupported_feature, "key"),
            R"("special_tokens")");
  const std::string tekken = R"({"special_tokens":[],"vocab":[{"rank":0,"token_bytes":"YQ=="}],
      "config":{"default_num_special_tokens":1,"default_vocab_size":2},)";
  for (const auto& [key, more] :
       Files{{"special_tokens.0.rank", R"("special_tokens":[{"rank":1}]})"},
             {"config.default_num_special_tokens",
              R"("config":{"default_num_special_tokens":4000000000}})"},
             {"config.default_vocab_size", R"("vocab":[]})"},
             {"vocab.0", R"("vocab":[{"rank":0,"token_bytes":"a"}]})"},
             {"config.pattern", R"("version":1})"}}) {
    EXPECT_EQ(fault({{"tekken.json", tekken + more}}, Code::bad_tokenizer, "key"), '"' + key + '"');
  }
}

TEST(GgufVocabulary, KnowsTheRulesThatSomeConvertersMisname) {
  for (const auto& [architecture, stored, fixture] :
       {std::tuple("gptoss", "default", "gpt_oss"), std::tuple("mistral3", "", "tekken"),
        std::tuple("smollm3", "smaug-bpe", "llama3")}) {
    Metadata metadata;
    Findings warnings;
    must(vocabulary_to_gguf(fixture_vocabulary(fixture), 1024, metadata, warnings));
    metadata.set("general.architecture", Value::of(architecture));
    metadata.set("tokenizer.ggml.pre", Value::of(stored));
    const Vocabulary read = must(vocabulary_from_gguf(metadata, "a", warnings));
    expect_recorded_ids(*must(Tokenizer::create(read)), fixture);
    EXPECT_TRUE(warnings.empty());
  }
}

TEST(GgufVocabulary, RanksKimisTokensIfItHasNoMerges) {
  Metadata metadata;
  Findings warnings;
  must(vocabulary_to_gguf(fixture_vocabulary("kimi"), 1024, metadata, warnings));
  metadata.erase_if([](const auto& entry) { return entry.key == "tokenizer.ggml.merges"; });
  const Vocabulary read = must(vocabulary_from_gguf(metadata, "a", warnings));
  expect_recorded_ids(*must(Tokenizer::create(read)), "kimi");
}

TEST(GgufVocabulary, KnowsWhichTokensEndEachFamilysTurn) {
  const std::pair<std::vector<std::string>, Ids> families[] = {
      {{"<|end|>", "<|return|>", "<|call|>", "<|start|>"}, {1, 2}},
      {{"<|end|>", "<|user|>"}, {0}},
      {{"[gMASK]", "<|user|>", "<|observation|>", "<|assistant|>"}, {1, 2}},
      {{"<eos>", "<|turn>", "<turn|>", "<|tool_response>", "</s>"}, {0, 2, 3}},
      {{"<|eom|>", "<|eot|>"}, {1}},
      {{"[BOS]", "[EOS]", "<|im_end|>", "[EOT]"}, {1, 2, 3}}};
  for (const auto& [tokens, stops] : families) {
    const Vocabulary vocabulary{.tokens = tokens,
                                .kinds = std::vector(tokens.size(), TokenKind::control),
                                .pre_tokenizer = "gpt-2"};
    Findings warnings;
    EXPECT_EQ(through_gguf(vocabulary, warnings).stop_tokens, stops) << tokens[0];
  }
}

TEST(GgufVocabulary, WarnsAndGoesOn) {
  Metadata metadata = small_gguf();
  metadata.set("tokenizer.ggml.pre", Value::of(""));
  metadata.set("tokenizer.ggml.eos_token_id", Value::of(UINT32_MAX));
  metadata.set("tokenizer.ggml.add_eos_token", Value::of(true));
  metadata.set("tokenizer.ggml.tokens", Value::array_of({"a", "b", "ab", "", "ab"}));
  Findings warnings;
  const Vocabulary vocabulary = must(vocabulary_from_gguf(metadata, "a", warnings));
  EXPECT_EQ(evidence_of(warnings, "key"),
            R"(["tokenizer.ggml.tokens","tokenizer.ggml.pre",)"
            R"("tokenizer.ggml.eos_token_id","tokenizer.ggml.add_eos_token"])");
  EXPECT_EQ(warnings.front().evidence["token"].count(), 4U);
  EXPECT_EQ(encode(*must(Tokenizer::create(vocabulary)), "ab", {.parse_special = false}), Ids{2});
}

TEST(GgufVocabulary, RefusesBadKeys) {
  const auto read_with = [](const std::string& key, Value value) {
    Metadata metadata = small_gguf();
    metadata.set("tokenizer.ggml." + key, std::move(value));
    Findings warnings;
    return vocabulary_from_gguf(metadata, "a", warnings);
  };
  for (const std::string key :
       {"model", "pre", "tokens", "token_type", "merges", "bos_token_id", "add_bos_token"}) {
    const Finding finding = must_fail(read_with(key, Value::of(0.5F)), Code::bad_tokenizer);
    EXPECT_EQ(finding.evidence["key"].text(), "tokenizer.ggml." + key);
  }
  must_fail(read_with("token_type", Value::array_of(std::vector{1, 1})), Code::bad_tokenizer);
  must_fail(read_with("model", Value::of("t5")), Code::unsupported_feature);
  must_fail(read_with("pre", Value::of("new")), Code::unsupported_feature);
}

TEST(GgufVocabulary, WarnsOfWhatItCannotWrite) {
  const auto lost = [](const Vocabulary& vocabulary) {
    Metadata metadata;
    Findings warnings;
    must(vocabulary_to_gguf(vocabulary, 1024, metadata, warnings));
    return evidence_of(warnings, "feature");
  };
  EXPECT_EQ(lost(fixture_vocabulary("splits")), R"(["pre_tokenizer"])");
  EXPECT_EQ(lost(fixture_vocabulary("added_tokens")),
            R"(["pre_tokenizer","lstrip","rstrip","single_word","normalized",)"
            R"("unk_token"])");
  Vocabulary vocabulary = fixture_vocabulary("tekken");
  vocabulary.rules->ignore_merges = false;
  vocabulary.rules->nfc = true;
  vocabulary.stop_tokens = {1, 2, 3};
  EXPECT_EQ(lost(vocabulary), R"(["normalizer","ignore_merges","stop_tokens"])");
}

TEST(GgufVocabulary, KeepsTheIdsOfWhatStandardKeysCannotSay) {
  for (const char* name : {"splits", "added_tokens"}) {
    Findings warnings;
    const Vocabulary read = through_gguf(fixture_vocabulary(name), warnings);
    expect_recorded_ids(*must(Tokenizer::create(read)), name);
  }
  Vocabulary vocabulary = fixture_vocabulary("tekken");
  vocabulary.stop_tokens = {1, 2, 3, 4};
  Findings warnings;
  EXPECT_EQ(through_gguf(vocabulary, warnings).stop_tokens, vocabulary.stop_tokens);
}

TEST(GgufVocabulary, ObeysOrRefusesANormalizer) {
  Metadata metadata = small_gguf();
  Findings warnings;
  metadata.set("tokenizer.ggml.normalizer.nfc", Value::of(true));
  EXPECT_TRUE(must(rules_of(must(vocabulary_from_gguf(metadata, "a", warnings)))).nfc);
  metadata.set("tokenizer.ggml.normalizer.lowercase", Value::of(true));
  must_fail(vocabulary_from_gguf(metadata, "a", warnings), Code::unsupported_feature);
}

TEST(GgufVocabulary, RefusesMalformedRules) {
  for (const char* rules :
       {"{", R"({"version": 1})",
        R"({"version": 1, "steps": [], "prefix": "never", "prefix_if_missing": "never",
            "added_tokens": [{"id": 5}]})"}) {
    Metadata metadata = small_gguf();
    metadata.set("tokenizer.plumbline.rules", Value::of(rules));
    Findings warnings;
    must_fail(vocabulary_from_gguf(metadata, "a", warnings), Code::bad_tokenizer);
  }
}

TEST(GgufVocabulary, LeavesOutAddedTokensBeyondTheEmbedding) {
  const Vocabulary vocabulary = fixture_vocabulary("llama3");
  Metadata metadata;
  Findings warnings;
  must(vocabulary_to_gguf(vocabulary, vocabulary.tokens.size() - 1, metadata, warnings));
  EXPECT_EQ(code_name(warnings.at(0).code), "shape-mismatch");
  EXPECT_EQ(must(vocabulary_from_gguf(metadata, "a", warnings)).tokens.back(), "<|end_of_text|>");
}

TEST(GgufVocabulary, WritesOneDistinctTokenForEachRow) {
  const Vocabulary vocabulary{.tokens = {"a", "", "a", "[PAD4]"},
                              .kinds = std::vector(4, TokenKind::normal),
                              .pre_tokenizer = "gpt-2",
                              .stop_tokens = {0, 3},
                              .chat_template = "chat"};
  Metadata metadata;
  Findings warnings;
  must_fail(vocabulary_to_gguf(vocabulary, 3, metadata, warnings), Code::shape_mismatch);
  must_fail(vocabulary_to_gguf(vocabulary, UINT64_MAX, metadata, warnings), Code::limit_exceeded);
  must(vocabulary_to_gguf(vocabulary, 5, metadata, warnings));
  const Vocabulary read = must(vocabulary_from_gguf(metadata, "a", warnings));
  EXPECT_EQ(evidence_of(warnings, "feature"), R"(["duplicate_tokens"])");
  EXPECT_EQ(read.tokens, (std::vector<std::string>{"a", "[PAD1]", "[PAD2]", "[PAD4]", "[PAD4]_"}));
  EXPECT_EQ(read.kinds.back(), TokenKind::unused);
  EXPECT_EQ(read.stop_tokens, vocabulary.stop_tokens);
  EXPECT_EQ(read.chat_template, "chat");
}

}  // namespace
}  // namespace plumb
