#include <algorithm>

#include "conformance/scenarios/files/spelling.h"
#include "hub/checksum.h"

namespace plumb {
namespace {

using Keys = std::map<std::string, Value>;
using Shapes = std::map<std::string, std::vector<uint64_t>>;

Value number(uint32_t value) { return Value::of(value); }
Value numbers(const std::vector<int32_t>& values) { return Value::array_of(values); }

template <class Map>
Map with(Map map, const Map& changes) {
  for (const auto& [key, value] : changes) map.insert_or_assign(key, value);
  return map;
}

struct Verdict {
  std::string line;
  std::string finding;  // "severity code", or empty for no error and no warning.
  std::map<std::string, std::string> evidence;
};

class Companions : public FilesTest {
 protected:
  // The weights are a hole.
  void write_gguf(const std::string& name, const Keys& keys, const Shapes& shapes = {}) const {
    GgufFile file;
    for (const auto& [key, value] : keys) file.metadata.set(key, value);
    for (const auto& [tensor, sizes] : shapes) {
      file.tensors.push_back({.name = tensor,
                              .type = &tensor_type(TypeId::f16),
                              .sizes = sizes,
                              .source = memory_source("", "")});
    }
    Pieces pieces = spell_gguf(file);
    if (!shapes.empty()) {
      const uint64_t bytes = 2 * element_count(file.tensors.back().sizes).value();
      pieces[pieces.rbegin()->first + round_up(bytes, 32) - 1] = std::string(1, '\0');
    }
    write_sparse(folder.path(name), pieces);
  }

  void write_safetensors(const std::string& name, const Shapes& shapes) const {
    std::string header;
    uint64_t end = 0;
    for (const auto& [tensor, sizes] : shapes) {
      const uint64_t begin = std::exchange(end, end + 2 * sizes[0] * sizes[1]);
      header += (header.empty() ? "{\"" : ",\"") + tensor + R"(":{"dtype":"F16","shape":[)" +
                std::to_string(sizes[1]) + "," + std::to_string(sizes[0]) + "],\"data_offsets\":[" +
                std::to_string(begin) + "," + std::to_string(end) + "]}";
    }
    folder.write(name, raw<uint64_t>(header.size() + 1) + header + "}" + std::string(end, '\0'));
  }

  static Keys vocabulary(uint32_t size = 300, const std::string& ninth = "nine") {
    Words tokens = {"<unk>",         "<s>",        "</s>",    "<|im_start|>", "<|im_end|>",
                    "<end_of_turn>", "<|eot_id|>", "<|turn>", "eight",        ninth};
    while (tokens.size() < size) tokens.push_back("t" + std::to_string(tokens.size()));
    std::vector<int32_t> types(size, 1);
    std::fill_n(types.begin(), 7, 3);
    return {{"tokenizer.ggml.model", Value::of("llama")},
            {"tokenizer.ggml.tokens", Value::array_of(tokens)},
            {"tokenizer.ggml.token_type", numbers(types)},
            {"tokenizer.ggml.scores", Value::array_of(std::vector<float>(size))},
            {"tokenizer.ggml.bos_token_id", number(1)},
            {"tokenizer.ggml.eos_token_id", number(2)},
            {"tokenizer.ggml.add_bos_token", Value::of(true)}};
  }

  // Of an architecture that we do not run.
  void write_model(const std::string& name, const Keys& changes = {}, uint32_t width = 64) const {
    const Keys keys = with(with(vocabulary(), {{"general.architecture", Value::of("olmo")},
                                               {"olmo.context_length", number(64)},
                                               {"olmo.embedding_length", number(width)},
                                               {"olmo.block_count", number(4)}}),
                           changes);
    write_gguf(name, keys,
               {{"token_embd.weight", {width, keys.at("tokenizer.ggml.tokens").size()}},
                {"blk.0.attn_k.weight", {width, 32}},
                {"blk.3.attn_k.weight", {width, 32}}});
  }

  static Keys projector(const char* type, const std::string& medium = "vision") {
    return {{"general.architecture", Value::of("clip")},
            {"clip.has_" + medium + "_encoder", Value::of(true)},
            {"clip.projector_type", Value::of(type)}};
  }

  // The expected finding is there, and no other error or warning is.
  void expect(const std::vector<Verdict>& verdicts) const {
    for (const Verdict& verdict : verdicts) {
      const Ending ending = plumb_json(words(verdict.line));
      SCOPED_TRACE(verdict.line + "\n" + ending.out);
      const Json document = ending.json();
      size_t matches = 0;
      for (const Json& finding : document["findings"].items()) {
        const std::string kind = text_of(finding["severity"]) + " " + text_of(finding["code"]);
        const bool is_it =
            kind == verdict.finding && std::ranges::all_of(verdict.evidence, [&](const auto& fact) {
              return text_of(finding["evidence"][fact.first]) == fact.second;
            });
        matches += is_it ? 1 : 0;
        EXPECT_TRUE(is_it || kind.starts_with("note")) << kind;
      }
      EXPECT_EQ(matches, verdict.finding.empty() ? 0 : 1);
      EXPECT_EQ(ending.status, verdict.finding.starts_with("error") ? 1 : 0);
    }
  }
};

TEST_F(Companions, StaleProjectionDimOfAnAudioProjector) {
  Shapes shapes = {{"a.conv1d.1.weight", {3, 128, 1280}},
                   {"a.conv1d.1.bias", {1, 1280}},
                   {"a.conv1d.2.weight", {3, 1280, 1280}},
                   {"a.conv1d.2.bias", {1, 1280}},
                   {"a.position_embd.weight", {1280, 1500}},
                   {"a.post_ln.weight", {1280}},
                   {"a.post_ln.bias", {1280}},
                   {"mm.a.norm_pre.weight", {10240}},
                   {"mm.a.norm_mid.weight", {2048}},
                   {"mm.a.mlp.1.weight", {10240, 4096}},
                   {"mm.a.mlp.2.weight", {2048, 2048}}};
  for (int layer = 0; layer < 32; ++layer) {
    const std::string stem = "a.blk." + std::to_string(layer) + ".";
    for (const auto& part : words("attn_q attn_k attn_v attn_out")) {
      shapes[stem + part + ".weight"] = {1280, 1280};
    }
    for (const auto& part : words("ln1.weight ln1.bias ln2.weight ln2.bias attn_q.bias "
                                  "attn_v.bias attn_out.bias ffn_down.bias")) {
      shapes[stem + part] = {1280};
    }
    shapes[stem + "ffn_up.weight"] = {1280, 5120};
    shapes[stem + "ffn_up.bias"] = {5120};
    shapes[stem + "ffn_down.weight"] = {5120, 1280};
  }
  ASSERT_EQ(shapes.size(), 491);
  const Keys keys =
      with(projector("ultravox", "audio"),
           {{"clip.audio.block_count", number(32)}, {"clip.audio.projection_dim", number(4096)}});
  write_gguf("audio.gguf", keys, shapes);
  shapes.erase("a.blk.7.ln2.bias");
  write_gguf("gap.gguf", keys, shapes);
  write_model("1b.gguf", {}, 2048);
  write_model("8b.gguf", {}, 4096);
  expect({{"check 1b.gguf --mmproj audio.gguf",
           "note refused-elsewhere",
           {{"projection_dim", "4096"}, {"projector_width", "2048"}, {"model_width", "2048"}}},
          {"check 8b.gguf --mmproj audio.gguf",
           "error projector-mismatch",
           {{"tensor", "mm.a.mlp.2.weight"}, {"projector_width", "2048"}, {"model_width", "4096"}}},
          {"check gap.gguf", "error missing-tensor", {{"tensor", "a.blk.7.ln2.bias"}}}});
}

TEST_F(Companions, ProjectorsAndRoles) {
  write_model("m.gguf");
  write_model("deep.gguf", {{"olmo.n_deepstack_layers", number(1)}});
  write_gguf("gemma.gguf", projector("gemma3"), {{"mm.input_projection.weight", {64, 96}}});
  write_gguf("mlp.gguf", projector("mlp"), {{"mm.2.weight", {64, 96}}});
  write_gguf(
      "vl.gguf", projector("qwen3vl_merger"),
      {{"mm.2.bias", {64}}, {"v.deepstack.8.fc1.bias", {8}}, {"v.deepstack.8.fc2.bias", {8}}});
  write_gguf("untyped.gguf", projector(""), {{"mm.2.weight", {64, 64}}});
  write_gguf("new.gguf", projector("tomorrow"), {{"mm.2.weight", {64, 96}}});
  write_gguf("bare.gguf", projector("pixtral"), {{"mm.1.weight", {64, 64}}});
  write_gguf("imatrix.gguf", {{"general.type", Value::of("imatrix")}}, {{"x.counts", {1}}});
  write_gguf("words.gguf", vocabulary());
  make_tiny_dllama();
  const std::string wrong = "error wrong-file-role";
  expect(
      {{"check m.gguf --mmproj gemma.gguf"},
       {"check m.gguf --mmproj new.gguf"},
       {"check deep.gguf --mmproj vl.gguf"},
       {"check m.gguf --mmproj mlp.gguf", "error projector-mismatch", {{"projector_width", "96"}}},
       {"check m.gguf --mmproj vl.gguf", "error projector-mismatch", {{"projector_width", "128"}}},
       {"check untyped.gguf", "error bad-metadata", {{"key", "clip.projector_type"}}},
       {"check m.gguf --mmproj bare.gguf", "error missing-tensor", {{"tensor", "mm.2.weight"}}},
       {"check m.gguf --mmproj absent.gguf", "error file-not-found"},
       {"check mlp.gguf", "note companion-file", {{"role", "projector"}}},
       {"check imatrix.gguf"},
       {"check words.gguf"},
       {"check tiny.t"},
       {"inspect mlp.gguf"},
       {"check mlp.gguf --ctx 64", wrong, {{"role", "projector"}}},
       {"run imatrix.gguf --prompt a", wrong, {{"role", "importance-matrix"}}},
       {"run words.gguf --prompt a", wrong, {{"role", "vocabulary"}}},
       {"check gemma.gguf --mmproj m.gguf", wrong, {{"file", "gemma.gguf"}}},
       {"check m.gguf --lora mlp.gguf", wrong, {{"given_as", "--lora"}}},
       {"check m.gguf --mmproj m.gguf", wrong, {{"role", "model"}}},
       {"check tiny.m --tokenizer mlp.gguf", wrong, {{"given_as", "--tokenizer"}}},
       {"check m.gguf --tokenizer tiny.t", "error tokenizer-mismatch", {{"vocabulary", "300"}}}});

  std::string layers;
  for (const auto& [kind, file] : {std::pair("model", "m.gguf"), {"projector", "mlp.gguf"}}) {
    const std::string bytes = file_bytes(folder.path(file));
    folder.write("store/blobs/sha256-" + sha256_of(bytes), bytes);
    layers += std::string(layers.empty() ? "" : ",") +
              R"({"mediaType": "application/vnd.ollama.image.)" + kind +
              R"(", "digest": "sha256:)" + sha256_of(bytes) + R"(", "size": )" +
              std::to_string(bytes.size()) + "}";
  }
  folder.write("store/manifests/registry.ollama.ai/library/a/latest",
               "{\"layers\":[" + layers + "]}");
  launch.variables["OLLAMA_MODELS"] = folder.path("store");
  expect({{"check ollama:a", "error projector-mismatch"}});
}

TEST_F(Companions, Drafts) {
  write_model("m.gguf");
  write_model("padded.gguf", vocabulary(428), 32);
  write_model("long.gguf", vocabulary(429));
  write_model("text.gguf", vocabulary(300, "other"));
  write_model("kind.gguf", {{"tokenizer.ggml.model", Value::of("t5")}});
  write_model("bos.gguf", {{"tokenizer.ggml.bos_token_id", number(3)}});
  write_model("no-bos.gguf", {{"tokenizer.ggml.add_bos_token", Value::of(false)}});
  const auto head = [&](const char* name, int32_t last_layer, uint64_t inputs) {
    write_gguf(name,
               {{"general.architecture", Value::of("dflash")},
                {"dflash.block_size", number(4)},
                {"dflash.target_layers", numbers({1, last_layer})}},
               {{"fc.weight", {inputs, 64}}});
  };
  head("head.gguf", 3, 128);
  head("wide.gguf", 3, 192);
  head("late.gguf", 9, 128);
  const std::string check = "check m.gguf --draft ";
  const std::string mismatch = "error draft-mismatch";
  expect({{check + "padded.gguf"},
          {check + "head.gguf"},
          {check + "long.gguf", mismatch, {{"draft_tokens", "429"}, {"model_tokens", "300"}}},
          {check + "text.gguf", mismatch, {{"token", "9"}, {"draft_text", "other"}}},
          {check + "kind.gguf", mismatch, {{"draft_tokenizer", "t5"}}},
          {check + "bos.gguf", mismatch, {{"draft_bos", "3"}}},
          {check + "no-bos.gguf", mismatch, {{"draft_add_bos", "false"}}},
          {check + "wide.gguf", mismatch, {{"draft_width", "96"}, {"model_width", "64"}}},
          {check + "late.gguf", mismatch, {{"layer", "9"}}},
          {"run head.gguf --tokens 1", "error wrong-file-role", {{"role", "draft-head"}}}});
}

TEST_F(Companions, Adapters) {
  write_model("m.gguf");
  const Keys keys = {{"general.architecture", Value::of("olmo")},
                     {"general.type", Value::of("adapter")},
                     {"adapter.type", Value::of("lora")}};
  const std::string a = "blk.0.attn_k.weight.lora_a";
  const std::string b = "blk.0.attn_k.weight.lora_b";
  const Shapes good = {{a, {64, 4}},
                       {b, {4, 32}},
                       {"token_embd.weight.lora_a", {4, 300}},
                       {"token_embd.weight.lora_b", {4, 64}}};
  write_gguf("good.gguf", keys, good);
  write_gguf("wide.gguf", keys, with(good, {{b, {4, 64}}}));
  write_gguf("rank.gguf", keys, with(good, {{b, {8, 32}}}));
  write_gguf("half.gguf", keys, {{a, {64, 4}}});
  write_gguf("stray.gguf", keys, with(good, {{"output.weight", {64, 300}}}));
  write_gguf("more.gguf", keys, {{"x.weight.lora_a", {64, 4}}, {"x.weight.lora_b", {4, 32}}});
  write_gguf("llama.gguf", with(keys, {{"general.architecture", Value::of("llama")}}), good);
  for (const uint64_t rows : {32, 64}) {
    const std::string peft = "peft" + std::to_string(rows);
    const std::string stem = "base_model.model.model.layers.0.self_attn.k_proj.lora_";
    folder.write(peft + "/adapter_config.json", R"({"peft_type": "LORA"})");
    write_safetensors(peft + "/adapter_model.safetensors",
                      {{stem + "A.weight", {64, 4}}, {stem + "B.weight", {4, rows}}});
  }
  const std::string check = "check m.gguf --lora ";
  const std::string mismatch = "error adapter-mismatch";
  expect({{"check good.gguf"},
          {"check peft64"},
          {check + "good.gguf"},
          {check + "peft32"},
          {check + "wide.gguf", mismatch, {{"tensor", "blk.0.attn_k.weight"}}},
          {check + "peft64", mismatch, {{"tensor", "blk.0.attn_k.weight"}}},
          {check + "more.gguf", mismatch, {{"tensor", "x.weight"}}},
          {check + "llama.gguf", mismatch, {{"adapter_architecture", "llama"}}},
          {check + "rank.gguf", "error shape-mismatch", {{"tensor", a}}},
          {check + "half.gguf", "error missing-tensor", {{"tensor", b}}},
          {check + "stray.gguf", "error unused-tensor", {{"tensor", "output.weight"}}},
          {"run good.gguf --prompt a", "error wrong-file-role", {{"role", "adapter"}}},
          {"run peft32 --prompt a", "error wrong-file-role", {{"role", "adapter"}}}});
}

TEST_F(Companions, PromptFormats) {
  const auto turns = [](const std::string& opener, const std::string& ender) {
    return "{% for m in messages %}" + opener + "{{ m.content }}" + ender + "{% endfor %}";
  };
  const std::string plain = turns("[INST]", "</s>");
  const std::string mismatch = "warning chat-template-mismatch";
  const Verdict cases[] = {
      {"", "note no-chat-template"},
      {plain},
      {turns("<|user|>", "{{ eos_token }}")},
      {"{{ raise_exception('tools are needed') }}"},
      {"{% include 'other' %}", "note bad-chat-template"},
      {"{% for m in messages %}", "warning bad-chat-template"},
      {"{% fro m in messages %}", "warning bad-chat-template"},
      {"{{ bos_token }}" + plain, "note double-bos", {{"template_bos", "1"}}},
      {"{{ bos_token }}<s>" + plain, "warning double-bos", {{"template_bos", "2"}}},
      {turns("<|start_header_id|>", "<|eot_id|>"), mismatch},
      {turns("<|turn>", "</s>"), mismatch, {{"token", "7"}}},
      {turns("", "<|eot_id|>"), mismatch, {{"token", "6"}}},
      {turns("", "<end_of_turn>"), "note chat-template-mismatch", {{"token", "5"}}},
  };
  for (Verdict verdict : cases) {
    SCOPED_TRACE(verdict.line);
    const Keys keys = {{"tokenizer.chat_template", Value::of(verdict.line)}};
    write_model("ours.gguf", keys);
    write_model("foreign.gguf", with(keys, {{"tokenizer.ggml.model", Value::of("t5")}}));
    for (const char* line :
         {"check ours.gguf", "check foreign.gguf", "tokenize ours.gguf --prompt <s>"}) {
      verdict.line = line;
      if (line[0] == 't' && verdict.finding.starts_with("note")) verdict.finding.clear();
      expect({verdict});
    }
  }
  write_model("declared.gguf", {{"tokenizer.chat_template", Value::of(turns("", "<|eot_id|>"))},
                                {"tokenizer.ggml.eot_token_id", number(6)}});
  expect({{"check declared.gguf"}});
}

TEST_F(Companions, TokenizerAgainstTheEmbeddingOfAFolder) {
  folder.write("f/config.json", R"({"model_type": "olmo"})");
  folder.write("f/tokenizer.json", R"({
      "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "c": 2}, "merges": []},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "decoder": {"type": "ByteLevel"},
      "added_tokens": [{"id": 3, "content": "<pad>", "special": true}]})");
  const std::pair<uint64_t, std::string> cases[] = {{2, "error tokenizer-mismatch"},
                                                    {3, "warning tokenizer-mismatch"},
                                                    {4, ""},
                                                    {128, ""},
                                                    {1000, "warning tokenizer-mismatch"}};
  for (const auto& [rows, finding] : cases) {
    write_safetensors("f/model.safetensors", {{"model.embed_tokens.weight", {8, rows}}});
    expect({{"check f", finding, {{"embedding_rows", std::to_string(rows)}}}});
  }
}

}  // namespace
}  // namespace plumb
