// What each command gives when all is well.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "conformance/test_support/program.h"
#include "quant/tensor_type.h"

namespace plumb {
namespace {

class Commands : public ProgramTest {
 protected:
  Commands() { make_tiny_model(); }

  std::string ids_from(const Words& arguments) const {
    return text_of(plumb_json(arguments).success()["ids"]);
  }

  // The rows of the file that `logits` writes, as bytes.
  Words logit_rows(const std::string& flags) const {
    plumb_json(words("logits tiny.gguf --out rows.npy " + flags)).success();
    const std::string file = file_bytes(folder.path("rows.npy"));
    Words rows;
    for (size_t at = header_bytes; at < file.size(); at += row_bytes) {
      rows.push_back(file.substr(at, row_bytes));
    }
    return rows;
  }

  static constexpr size_t header_bytes = 128;
  static constexpr size_t row_bytes = 1024 * sizeof(float);
};

TEST_F(Commands, HelpAndVersion) {
  const Ending overview = plumb("--help");
  EXPECT_EQ(overview.status, 0);
  for (const std::string& name :
       words("run logits tokenize inspect pull convert synth bench report conform devices")) {
    EXPECT_TRUE(contains(overview.out, "  " + name + " ")) << name;
    const Ending help = plumb({name, "--help"});
    EXPECT_EQ(help.status, 0) << name;
    EXPECT_TRUE(contains(help.out, "Example:\n  plumb " + name)) << help.out;
  }
  const std::string version = plumb("--version").out;
  EXPECT_TRUE(version.starts_with("plumb ")) << version;
  EXPECT_EQ(text_of(plumb_json("--version").success()["text"]), version);
}

TEST_F(Commands, AChatReplyLacksTheSpaceThatSentencePiecePutsBeforeAText) {
  std::string padding;  // Up to about the model's size.
  for (int id = 642; id < 900; ++id) {
    padding += (padding.empty() ? "\"" : ",\"") + std::to_string(id) + R"(": {"content": "<pad)" +
               std::to_string(id) + R"(>"})";
  }
  const ScratchFolder pieces;
  pieces.write("tokenizer_config.json", R"({"added_tokens_decoder": {)" + padding + "}}");
  pieces.write("tokenizer.json",
               file_bytes(PLUMB_FIXTURES "/tokenizers/spm_llama2/tokenizer.json"));
  const Words model = {"tiny.gguf", "--tokenizer", pieces.path()};
  const Words chat = words("--chat-template phi3 --prompt hi");
  const Words same_ids = {"--tokens", ids_from(Words{"tokenize"} + model + chat)};
  for (int seed = 1; seed <= 200; ++seed) {
    const Words run = Words{"run"} + model + words("--steps 12 --temperature 99 --seed") +
                      Words{std::to_string(seed)};
    const std::string continued = text_of(plumb_json(run + same_ids).success()["text"]);
    const Json reply = plumb_json(run + chat).success();
    if (text_of(reply["text"]) == continued) continue;
    EXPECT_EQ(" " + text_of(reply["text"]), continued);
    return;
  }
  FAIL() << "no reply lost a space";
}

TEST_F(Commands, RunPrintsTheTextOfItsDocument) {
  const char* command = "run tiny.gguf --prompt hello --steps 40 --temperature 2 --ignore-eos";
  const Json document = plumb_json(command).success();
  EXPECT_EQ(document["ids"].items().size(), 40U);
  EXPECT_EQ(text_of(document["stop"]), "steps");

  const Ending plain = plumb(command);
  const std::string text = text_of(document["text"]);
  EXPECT_GE(text.size(), 40U);
  EXPECT_EQ(plain.out, text.ends_with('\n') ? text : text + "\n");
  EXPECT_TRUE(plain.err.starts_with("prompt of ")) << plain.err;  // The speeds, and nothing else.
  EXPECT_EQ(plain.err.find('\n'), plain.err.size() - 1) << plain.err;
  EXPECT_EQ(plain.status, 0);
}

TEST_F(Commands, RunPrintsIdsWithoutATokenizer) {
  copy_fixture(PLUMB_FIXTURES "/models/llama3-bf16", "sharded");
  const Words command = words("run sharded --tokens 1,2,3 --steps 5");
  const std::string ids = ids_from(command);
  EXPECT_EQ(std::ranges::count(ids, ','), 4);
  EXPECT_EQ(plumb(command).out, ids.substr(1, ids.size() - 2) + "\n");
}

TEST_F(Commands, RunWarnsWhenTheContextFills) {
  const Json document = plumb_json("run tiny.gguf --tokens 1,2,3 --ctx 6 --ignore-eos").success();
  EXPECT_EQ(document["ids"].items().size(), 4U);
  EXPECT_EQ(text_of(document["stop"]), "context-full");
  EXPECT_EQ(text_of(document["findings"].items().at(0)["code"]), "context-overflow");
}

TEST_F(Commands, SamplingFollowsTheSeedAlone) {
  const auto draw = [&](const std::string& flags) {
    return ids_from(words("run tiny.gguf --prompt hello --steps 12 --ignore-eos " + flags));
  };
  const std::string first = draw("--temperature 1 --seed 7 --threads 1");
  EXPECT_EQ(draw("--temperature 1 --seed 7 --threads 3 --batch 1"), first);
  EXPECT_NE(draw("--temperature 1 --seed 8"), first);
  const std::string greedy = draw("--temperature 0");
  EXPECT_NE(greedy, first);
  EXPECT_EQ(draw("--temperature 1 --seed 7 --top-k 1"), greedy);
  EXPECT_EQ(draw("--temperature 1 --seed 7 --top-p 0.000001"), greedy);
}

TEST_F(Commands, PlacementReportsWhatWasAskedFor) {
  const std::pair<const char*, const char*> requests[] = {
      {"--threads 3 --batch 7 --ctx 99 --precision exact",
       R"("threads":3,"batch":7,"ctx":99,"precision":"exact","cache_type":"f32")"},
      {"--nthreads 1 --max-seq-len 50 --cache-type f32",
       R"("threads":1,"batch":512,"ctx":50,"precision":"fast","cache_type":"f32")"},
      {"--memory-limit 1G", R"("ctx":2048,"precision":"fast","cache_type":"f16")"},
      {"--isa scalar", R"("nodes":1,"split":"rows","devices":["cpu"],"isa":"scalar")"},
  };
  for (const std::string command : {"run --tokens 1 --steps 1", "logits --tokens 1 --out one.npy",
                                    "bench --prompt-tokens 1 --steps 0 --repeats 1"}) {
    for (const auto& [flags, expected] : requests) {
      const Json document = plumb_json(words(command + " --model tiny.gguf " + flags)).success();
      const std::string placement = text_of(document["placement"]);
      EXPECT_TRUE(contains(placement, expected)) << command << ": " << placement;
    }
  }
}

TEST_F(Commands, LogitsAreANumPyFileThatAgreesWithRun) {
  const Json document = plumb_json("logits tiny.gguf --tokens 5,6,7 --out all.npy").success();
  EXPECT_EQ(text_of(document["shape"]), "[3,1024]");
  EXPECT_EQ(text_of(document["path"]), "all.npy");

  const std::string file = file_bytes(folder.path("all.npy"));
  ASSERT_EQ(file.size(), header_bytes + 3 * row_bytes);
  EXPECT_EQ(file.substr(0, 10), std::string("\x93NUMPY\x01\x00\x76\x00", 10));
  EXPECT_TRUE(contains(file, "{'descr': '<f4', 'fortran_order': False, 'shape': (3, 1024)"));
  EXPECT_EQ(file[header_bytes - 1], '\n');

  std::vector<float> last(1024);
  std::memcpy(last.data(), &file[file.size() - row_bytes], row_bytes);
  EXPECT_EQ(ids_from(words("run tiny.gguf --tokens 5,6,7 --steps 1")),
            "[" + std::to_string(std::ranges::max_element(last) - last.begin()) + "]");
  EXPECT_TRUE(plumb("logits tiny.gguf --tokens 5,6,7 --out -").out == file);
}

TEST_F(Commands, PositionsPickRowsInTheirOrder) {
  const Words all = logit_rows("--tokens 5,6,7,8");
  ASSERT_EQ(all.size(), 4U);
  EXPECT_TRUE(all[0] != all[1]);
  EXPECT_TRUE(logit_rows("--tokens 5,6,7,8 --positions -1") == Words{all[3]});
  EXPECT_TRUE(logit_rows("--tokens 5,6,7,8 --positions 2,0,2,-3 --batch 2") ==
              (Words{all[2], all[0], all[2], all[1]}));
}

TEST_F(Commands, LogitsKeepTheirBitsInEveryPlacement) {
  const std::string tokens = "--tokens 9,8,7,6,5,4,3,2,1 ";
  const Words expected = logit_rows(tokens + "--threads 1");
  for (const char* flags :
       {"--threads 2", "--threads 3", "--batch 1", "--batch 7", "--isa scalar"}) {
    EXPECT_TRUE(logit_rows(tokens + flags) == expected) << flags;
  }
  EXPECT_TRUE(logit_rows(tokens + "--precision exact") != expected);
}

TEST_F(Commands, TokenizeObeysItsFlags) {
  EXPECT_EQ(plumb("tokenize tiny.gguf --prompt A!").out, "1022,65,33\n");
  EXPECT_EQ(ids_from(words("tokenize tiny.gguf --prompt A! --no-bos")), "[65,33]");
  const Words special = words("tokenize tiny.gguf --prompt <|end_of_text|> --no-bos");
  EXPECT_EQ(ids_from(special), "[1023]");
  EXPECT_TRUE(ids_from(special + Words{"--no-special"}).starts_with("[60,124,"));
}

TEST_F(Commands, AConversationGoesThroughItsTemplate) {
  const auto text_from = [&](const std::string& flags) {
    return std::string(
        plumb_json(words("tokenize tiny.gguf " + flags)).success()["text"].text().value());
  };
  EXPECT_EQ(text_from("--prompt Hi --system Obey --chat-template chatml"),
            "<|im_start|>system\nObey<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>"
            "assistant\n");
  folder.write("own.jinja", "\xEF\xBB\xBF{{ bos_token }}{{ mood }}{{ messages[-1].content }}");
  folder.write("talk.json",
               R"({"mood": "A", "messages": [{"role": "user", "content": "<|end_of_text|>"}]})");
  // The template's BOS is a token, and the user's name for one stays text.
  EXPECT_TRUE(ids_from(words("tokenize tiny.gguf --messages talk.json --chat-template own.jinja"))
                  .starts_with("[1022,65,60,124,"));

  plumb_json("run tiny.gguf --prompt Hi --chat").failure("bad-chat-template");
  folder.write("odd.jinja", "{% include 'other' %}");
  plumb_json("run tiny.gguf --prompt Hi --chat-template odd.jinja").failure("bad-chat-template");
  plumb_json("run tiny.gguf --prompt Hi --chat-template nameless").failure("bad-usage", 2);
  plumb_json("run tiny.gguf --tokens 1 --chat").failure("bad-usage", 2);
}

TEST_F(Commands, PerplexityOfSeededWeightsIsNearTheVocabulary) {
  const Words command =
      words("perplexity tiny.gguf --prompt") + Words{std::string(100, '7') + std::string(100, '!')};
  const Json whole = plumb_json(command).success();
  EXPECT_EQ(whole["scored_tokens"].count(), 100U);
  EXPECT_NEAR(std::log(whole["perplexity"].number().value()), std::log(1024), 3);
  EXPECT_EQ(plumb_json(command + words("--ctx 32 --windows 5")).success()["scored_tokens"].count(),
            5U * 15);
  plumb_json(command + words("--ctx 202")).failure("bad-usage", 2);
}

TEST_F(Commands, AMixGivesMoreBitsToTheMatricesThatMatter) {
  EXPECT_EQ(plumb_json("synth --shape tiny --type Q4_K_M --out mix.gguf").success()["type"].text(),
            "Q4_K_M");
  const Json document = plumb_json("inspect mix.gguf").success();
  std::string finer;
  for (const Json& tensor : document["tensors"].items()) {
    if (tensor["type"].text() == "Q6_K") finer += std::string(*tensor["name"].text()) + " ";
  }
  EXPECT_EQ(finer,
            "blk.2.attn_v.weight blk.2.ffn_down.weight blk.3.attn_v.weight blk.3.ffn_down.weight "
            "output.weight ");
  EXPECT_EQ(document["metadata"]["general.file_type"].count(), 15U);
}

TEST_F(Commands, PromptsThatLookLikeSyntaxStayText) {
  for (const std::string prompt : {"{}", "%%", "[A,B]", "[]", "-X", "--", "\"A\"", " ", ""}) {
    const Json::Array bytes(prompt.begin(), prompt.end());
    EXPECT_EQ(ids_from({"tokenize", "tiny.gguf", "--prompt", prompt, "--no-bos"}), text_of(bytes));
  }
  EXPECT_EQ(ids_from(words("tokenize tiny.gguf --prompt= --no-bos")), "[]");
  EXPECT_EQ(ids_from(words("tokenize tiny.gguf --prompt --A= --no-bos")), "[45,45,65,61]");
}

TEST_F(Commands, TextFilesAreReadAsEditorsSaveThem) {
  using namespace std::string_view_literals;
  const std::string expected = "[65,195,169,13,10]";
  for (const std::string_view bytes :
       {"A\xC3\xA9\r\n"sv, "\xEF\xBB\xBF\x41\xC3\xA9\r\n"sv, "\xFF\xFE\x41\0\xE9\0\r\0\n\0"sv,
        "\xFE\xFF\0A\0\xE9\0\r\0\n"sv}) {
    folder.write("text", bytes);
    EXPECT_EQ(ids_from(words("tokenize tiny.gguf --no-bos --file text")), expected);
    launch.input = bytes;
    EXPECT_EQ(ids_from(words("tokenize tiny.gguf --no-bos --prompt-file -")), expected);
  }
  folder.write("text", "\xEF\xBB\xBF!");
  EXPECT_EQ(ids_from(words("tokenize tiny.gguf --no-bos --raw --file text")), "[239,187,191,33]");
}

TEST_F(Commands, EveryFormOfInputGivesTheSameLogits) {
  using namespace std::string_view_literals;
  const Words expected = logit_rows("--tokens 65,33");
  for (const std::string_view bytes : {"65,33"sv, "[65, 33]\n"sv,
                                       "\xEF\xBB\xBF"
                                       "65\r\n33\r\n"sv,
                                       "65\t33,\n"sv, "\xFF\xFE\x36\0\x35\0 \0\x33\0\x33\0"sv}) {
    folder.write("ids", bytes);
    EXPECT_TRUE(logit_rows("--tokens-file ids") == expected) << bytes;
  }
  folder.write("text", "A!");
  EXPECT_TRUE(logit_rows("--prompt-file text --no-bos") == expected);
  EXPECT_TRUE(logit_rows("--prompt A!") == logit_rows("--tokens 1022,65,33"));
}

TEST_F(Commands, InspectListsMetadataAndTensors) {
  const Json document = plumb_json("inspect tiny.gguf").success();
  EXPECT_EQ(text_of(document["format"]), "GGUF v3");
  EXPECT_EQ(document["metadata"]["llama.block_count"].count(), 4U);
  const Json::Array& tensors = document["tensors"].items();
  ASSERT_EQ(tensors.size(), 3U + 4 * 9);
  EXPECT_EQ(text_of(tensors[0]["name"]), "token_embd.weight");
  EXPECT_EQ(text_of(tensors[0]["type"]), "Q4_0");
  EXPECT_EQ(text_of(tensors[0]["shape"]), "[256,1024]");
  EXPECT_EQ(tensors[0]["bytes"].count(), 256U * 1024 / 32 * 18);

  const std::string text = plumb("inspect tiny.gguf").out;
  EXPECT_TRUE(contains(text, "llama.block_count = 4\n")) << text;
  EXPECT_TRUE(contains(text, "blk.3.ffn_down.weight")) << text;
}

TEST_F(Commands, SynthFollowsItsSeed) {
  const auto synth = [&](const std::string& flags) {
    const Json document =
        plumb_json(words("synth --shape tiny --type q4_0 --out tiny.gguf " + flags)).success();
    const std::string bytes = file_bytes(folder.path("tiny.gguf"));
    EXPECT_EQ(document["bytes"].count(), bytes.size());
    return bytes.substr(bytes.size() / 2);  // Past the name, which holds the seed.
  };
  const std::string first = synth("--seed 1 --threads 1");
  EXPECT_TRUE(synth("--seed 1 --threads 3") == first);
  EXPECT_TRUE(synth("--seed 2") != first);
}

TEST_F(Commands, SynthWritesEveryTypeThatRuns) {
  for (const TensorType& type : tensor_types()) {
    if (!type.runnable() || type.writable()) continue;
    const std::string name(type.name);
    SCOPED_TRACE(name);
    plumb_json(words("synth --shape tiny --out tiny.gguf --type " + name)).success();
    const Json tensors = plumb_json("inspect tiny.gguf").success()["tensors"];
    EXPECT_EQ(text_of(tensors.items().at(0)["type"]), name);
    const Json run = plumb_json("logits tiny.gguf --tokens 1,2 --out out.npy").success();
    EXPECT_EQ(text_of(run["findings"]), "[]");
  }
  plumb_json("convert tiny.gguf --type q2_0 --out copy.gguf").failure("bad-usage", 2);
}

TEST_F(Commands, ConvertWritesEveryType) {
  for (const std::string type : {"F32", "F16", "BF16", "Q8_0", "Q4_0"}) {
    const Json document =
        plumb_json(words("convert tiny.gguf --out copy --type " + type)).success();
    EXPECT_EQ(text_of(document["type"]), type);
    EXPECT_EQ(text_of(plumb_json("inspect copy").success()["tensors"].items().at(0)["type"]), type);
  }
  EXPECT_TRUE(file_bytes(folder.path("copy")) == file_bytes(folder.path("tiny.gguf")));
  EXPECT_EQ(files(), words("copy tiny.gguf"));
}

TEST_F(Commands, AConvertedFolderStillMeetsItsGolden) {
  plumb_json(words("convert --type f32 -o copy") + Words{PLUMB_FIXTURES "/models/llama3-bf16"})
      .success();
  const Json document = plumb_json(words("conform copy --filter exact/golden --golden") +
                                   Words{PLUMB_FIXTURES "/goldens/llama3-bf16.golden"})
                            .success();
  EXPECT_EQ(verdicts_by_name(document)["exact/golden"], "pass");
}

TEST_F(Commands, OddFileNamesWork) {
  for (const std::string name : {"two words", "\xE6\xA8\xA1\xE5\x9E\x8B.bin", "-dash", "run",
                                 "[a,b]", "{}", "quote\"\\\n.safetensors.x", "latin\xE9"}) {
    plumb_json({"convert", "tiny.gguf", "--type", "q4_0", "--out", name}).success();
    const Ending ending = plumb(words("run --tokens 1 --steps 1 --json --model") + Words{name});
    EXPECT_EQ(ending.success()["ids"].items().size(), 1U) << name;
    // Scripts use the printed path.
    EXPECT_EQ(plumb({"pull", "./" + name}).out, "./" + name + "\n");
  }
}

TEST_F(Commands, BenchReportsEveryGeneratedToken) {
  const char* command = "bench tiny.gguf --prompt-tokens 8 --steps 5 --depth 3 --repeats 2";
  const Json document = plumb_json(command).success();
  ASSERT_EQ(document["runs"].items().size(), 1U);
  const Json& run = document["runs"].items()[0];
  EXPECT_EQ(run["nodes"].count(), 1U);
  EXPECT_EQ(text_of(run["split"]), "rows");
  EXPECT_GT(run["prompt_tokens_per_s"].number(), 0);
  EXPECT_GT(run["generate_tokens_per_s"].number(), 0);
  ASSERT_EQ(run["tokens"].items().size(), 5U);
  for (const char* field : {"eval_ms", "sync_ms", "sent_bytes", "received_bytes"}) {
    EXPECT_GE(run["tokens"].items()[4][field].number(), 0) << field;
  }
  EXPECT_TRUE(contains(plumb(command).out, "logits hash " + text_of(run["logits_hash"])));
}

TEST_F(Commands, ConformKeepsToANamedPrecision) {
  const auto verdicts =
      verdicts_by_name(plumb_json("conform --filter /golden --precision exact").success());
  EXPECT_TRUE(verdicts.contains("llama-f32/exact/golden"));
  EXPECT_FALSE(verdicts.contains("llama-f32/fast/golden"));
}

TEST_F(Commands, ConformJudgesAModelWithoutAGolden) {
  auto verdicts = verdicts_by_name(plumb_json("conform tiny.gguf").success());
  EXPECT_EQ(verdicts["exact/golden"], "skip");
  EXPECT_EQ(verdicts["fast/against-exact"], "pass");
  EXPECT_EQ(verdicts["fast/same-bits/threads-3"], "pass");

  const std::string text = plumb("conform tiny.gguf --filter exact").out;
  EXPECT_TRUE(contains(text, "\npass  fast/against-exact")) << text;
  EXPECT_TRUE(text.ends_with("\n1 passed, 0 failed, 1 skipped\n")) << text;
}

}  // namespace
}  // namespace plumb
