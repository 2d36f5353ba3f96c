#include "fuzz/odd_seeds.h"

#include <algorithm>
#include <cstring>

#include "base/json_text.h"
#include "formats/dllama_model.h"
#include "formats/npy.h"
#include "formats/stored_tensor.h"
#include "fuzz/download_target.h"
#include "fuzz/gguf_sketch.h"

namespace plumb::fuzz {
namespace {

using namespace std::string_literals;

std::string int32s(std::initializer_list<int32_t> numbers) {
  return {reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(int32_t)};
}

const Files& first_seed(const Seeds& seeds, const std::string& target) {
  return seeds.lower_bound(target)->second;
}

VirtualFile packed_gguf(std::string name, GgufSketch sketch) {
  sketch.data_bytes = 0;
  for (GgufSketch::Tensor& tensor : sketch.tensors) {
    tensor.offset = round_up(sketch.data_bytes, sketch.alignment());
    sketch.data_bytes =
        tensor.offset + stored_bytes(*find_tensor_type(tensor.type), tensor.sizes).value();
  }
  VirtualFile file{std::move(name)};
  sketch.write_to(file);
  return file;
}

// Small, so that the layout's logic is reached often. Each is stored as one type and labelled as
// another, as forks do.
void add_relabelled(Seeds& seeds) {
  constexpr std::pair<uint32_t, uint32_t> types[] = {
      {prism_q2_0_id, 42}, {35, 36}, {8, 2}, {2, 8}, {12, 99}};
  for (const auto& [stored, label] : types) {
    GgufSketch sketch{.keys = {{"general.architecture", Value::of("other")},
                               {"general.alignment", Value::of(64U)}}};
    for (const char* name : {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"}) {
      sketch.tensors.push_back({name, {256, 256}, *name == 'c' || *name >= 'i' ? stored : 1});
    }
    VirtualFile file = packed_gguf("unsound.gguf", sketch);
    sketch = GgufSketch::of(file).value();
    for (GgufSketch::Tensor& tensor : sketch.tensors) {
      if (tensor.type == stored) tensor.type = label;
    }
    sketch.write_to(file);
    seeds.insert({"gguf", {file}});
  }
}

void add_companions(Seeds& seeds) {
  const VirtualFile model = first_seed(seeds, "gguf")[0];
  const GgufSketch projector{
      .keys = {{"general.architecture", Value::of("clip")},
               {"clip.has_audio_encoder", Value::of(true)},
               {"clip.projector_type", Value::of("ultravox")},
               {"clip.audio.block_count", Value::of(1U)},
               {"clip.audio.projection_dim", Value::of(32U)}},
      .tensors = {{"a.blk.0.attn_q.weight", {8, 8}}, {"mm.a.mlp.2.weight", {8, 32}}}};
  const GgufSketch adapter{.keys = {{"general.architecture", Value::of("llama")},
                                    {"general.type", Value::of("adapter")},
                                    {"adapter.type", Value::of("lora")}},
                           .tensors = {{"blk.0.attn_q.weight.lora_a", {32, 4}},
                                       {"blk.0.attn_q.weight.lora_b", {4, 32}}}};
  for (const GgufSketch& sketch : {projector, adapter, GgufSketch::of(model).value()}) {
    seeds.insert({"shards", {model, packed_gguf("companion", sketch)}});
  }
}

void add_older_dllama(Seeds& seeds) {
  const std::string bare = int32s({32, 32, 3, 2, 1, 8, 4});
  const std::string fixed = int32s({dllama::llama, 32, 32, 1, 2, 1, 0, 0, 8, 4});
  for (const auto& [name, header] :
       {std::pair("bare.m", bare), {"fixed.m", fixed}, {"bare.f32", bare}, {"fixed.q4_0", fixed}}) {
    const TypeId type = name == "bare.f32"s ? TypeId::f32 : TypeId::q4_0;
    const dllama::Header read = dllama::read_header(*source_of({name, header})).take();
    const uint64_t size = dllama::layout_of(read, tensor_type(type), "")->file_bytes;
    seeds.insert({"dllama_model", {{name, header, size}}});
  }

  std::string tokens;
  for (const std::string_view token : {"<unk>", "<s>", "</s>", " ", "a", " a"}) {
    tokens += int32s({0, static_cast<int32_t>(token.size())}) + std::string(token);
  }
  const std::string markers = int32s({0x567124, 48, 0, 0, 1, 6, 3, 1, 4, 2, 7, 1, 2}) + "hi";
  for (const std::string& header : {int32s({5}), int32s({0x567123, 6, 5, 1, 2, -1}), markers}) {
    seeds.insert({"dllama_tokenizer", {{"old.t", header + tokens}, {"text", "a a"}}});
  }
  const VirtualFile& model = seeds.find("dllama_model")->second[0];
  seeds.insert({"dllama_model",
                {{"unsound.m", model.bytes, model.size}, {"unsound.t", int32s({5}) + tokens}}});
}

VirtualFile safetensors_file(std::string name, const std::string& tensor) {
  const std::string header =
      R"({")" + tensor + R"(":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})";
  return {std::move(name), int32s({static_cast<int32_t>(header.size()), 0}) + header + "weights!"};
}

void add_indexed_folder(Seeds& seeds) {
  seeds.insert({"hugging_face",
                {safetensors_file("unsound-1-of-2.safetensors", "a"),
                 safetensors_file("unsound-2-of-2.safetensors", "b"),
                 {"config.json", R"({"model_type": "llama"})"},
                 {"model.safetensors.index.json",
                  R"({"weight_map": {"a": "unsound-1-of-2.safetensors",
                                     "b": "unsound-2-of-2.safetensors"}})"}}});
}

// A tokenizer with all the files that may stand beside it, in each of its three layouts.
void add_whole_folders(Seeds& seeds) {
  const Files beside = {
      {"tokenizer_config.json",
       R"({"tokenizer_class": "GPT2Tokenizer", "add_bos_token": true, "bos_token": "<s>",
           "eos_token": {"content": "</s>"}, "add_prefix_space": false, "legacy": true,
           "added_tokens_decoder": {"1": {"content": "<s>", "special": true, "lstrip": false}},
           "chat_template": [{"name": "default", "template": "{{ messages[0].content }}"}]})"},
      {"special_tokens_map.json",
       R"({"unk_token": "<unk>", "additional_special_tokens": ["</s>"]})"},
      {"generation_config.json", R"({"bos_token_id": 1, "eos_token_id": [2]})"},
      {"added_tokens.json", R"({"</s>": 2})"},
      {"chat_template.jinja", "{% for m in messages %}<s>{{ m.content }}</s>{% endfor %}"}};
  const std::string vocab = R"({"<unk>": 0, "<s>": 1, "</s>": 2, "a": 3, "b": 4, "Ġ": 5, "ab": 6})";
  std::vector<Files> layouts = {
      {{"tokenizer.json", R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
          "decoder": {"type": "ByteLevel"}, "model": {"type": "BPE", "merges": ["a b"], "vocab": )" +
                              vocab + "}}"}},
      {{"vocab.json", vocab}, {"merges.txt", "#version: 0.2\na b\n"}}};
  for (const auto& [target, files] : seeds) {
    if (files[0].name == "tokenizer.model" && layouts.size() == 2) layouts.push_back({files[0]});
  }
  const Files model = first_seed(seeds, "hugging_face");
  for (Files& files : layouts) {
    files.insert(files.end(), beside.begin(), beside.end());
    if (files[0].name != "tokenizer.model") {
      Files whole = model;
      whole.insert(whole.end(), files.begin(), files.end());
      seeds.insert({"hugging_face", whole});
    }
    files.push_back({"text", "ab a</s>"});
    seeds.insert({"tokenizer", files});
  }
}

void add_lookalikes(Seeds& seeds) {
  std::string without_crlf = "\1";
  for (int i = 0; i < 20; ++i) without_crlf += "\f\n\x0E\n\r\t\r\v";
  const std::string files[] = {
      "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 7\n",
      "# xet version 0\nfilesize = 7\nhash = '00'\n",
      "../.git/annex/objects/SHA256E-s7--00\n",
      "<!DOCTYPE html><title>Sign in</title>",
      "<?xml?><Error><Code>Expired</Code><Message>at https://a/b?c</Message></Error>",
      R"({"error": "gated", "detail": []})",
      R"({"layers": [{"mediaType": "application/vnd.ollama.image.model", "size": 7}]})",
      "# A comment\nFROM model.gguf\n",
      "Entry not found",
      "HTTP/1.1 302 Found\r\n\r\nHTTP/1.1 200 OK\r\n\r\nGGUF\3\0\0\0"s,
      "PK\3\4 archive/data.pkl",
      "\x80\2}q",
      "\x08\7\x12\7pytorch",
      "MZ" + std::string(58, '\1') + int32s({64, 0x4550}),
      "d4:infod",
      "\n\x0E\n\5<unk>",
      "\1\2GGUF" + int32s({3, 1, 0}),
      npy_header(1, 1),
      without_crlf,
  };
  for (const std::string& bytes : files) seeds.insert({"gguf", {{"unsound.gguf", bytes}}});
}

}  // namespace

void add_odd_seeds(Seeds& seeds) {
  add_companions(seeds);
  add_relabelled(seeds);
  add_older_dllama(seeds);
  add_indexed_folder(seeds);
  add_lookalikes(seeds);
  add_whole_folders(seeds);
  add_download_seeds(seeds);
}

}  // namespace plumb::fuzz
