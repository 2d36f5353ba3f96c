#include "fuzz/seeds.h"

#include <algorithm>
#include <stdexcept>

#include "base/json_text.h"
#include "base/random.h"
#include "chat/templates/built_in.h"
#include "conformance/cases/seeded_files.h"
#include "formats/gguf_writer.h"
#include "formats/safetensors.h"
#include "fuzz/audio_target.h"
#include "fuzz/image_target.h"
#include "fuzz/message_target.h"
#include "fuzz/model_targets.h"
#include "fuzz/odd_seeds.h"
#include "fuzz/reply_target.h"
#include "fuzz/request_target.h"
#include "fuzz/results_target.h"
#include "fuzz/tool_call_target.h"
#include "fuzz/trace_target.h"
#include "load/convert.h"
#include "load/open_model.h"
#include "load/synth.h"
#include "platform/file.h"
#include "tokenizer/vocab/dllama.h"

namespace plumb::fuzz {
namespace {

template <class Outcome>
auto sure(Outcome&& outcome) {
  if (!outcome.ok()) throw std::runtime_error(to_text(outcome.finding()));
  return outcome.take();
}

VirtualFile whole_file(const std::string& path) {
  return {file_name(path), sure(read_stream(path, 1 << 24))};
}

// The weights become a hole, so that mutations hit the header.
VirtualFile header_of(const std::string& path, uint64_t header_bytes) {
  VirtualFile file = whole_file(path);
  file.size = file.bytes.size();
  file.bytes.resize(header_bytes);
  return file;
}

// Rope factors of zero would be a fault, and so would a scale or an n-gram table's size.
bool keeps_its_data(const StoredTensor& tensor) {
  return tensor.name.starts_with("rope_") || tensor.name.ends_with(".weight_global_scale") ||
         tensor.type_name == "I64";
}

VirtualFile gguf_header(const std::string& path) {
  const GgufFile file = sure(read_gguf(sure(open_file(path))));
  uint64_t end = file.data_start;
  for (const StoredTensor& tensor : file.tensors) {
    if (keeps_its_data(tensor)) end = tensor.bytes.end;
  }
  return header_of(path, end);
}

struct GgufBytes final : ByteSink {
  Status write(std::span<const std::byte> more) override {
    bytes.append(reinterpret_cast<const char*>(more.data()), more.size());
    return {};
  }
  std::string bytes;
};

VirtualFile written_gguf(std::string name, const Metadata& metadata,
                         std::span<const StoredTensor> stored) {
  std::vector<OutgoingTensor> tensors;
  for (const StoredTensor& tensor : stored) {
    const auto write = [&tensor](ByteSink& out) {
      std::vector<std::byte> bytes(tensor.bytes.size());
      if (keeps_its_data(tensor)) sure(tensor.source->read_at(tensor.bytes.begin, bytes));
      return out.write(bytes);
    };
    tensors.push_back({tensor.name, tensor.type, tensor.sizes, write});
  }
  GgufBytes out;
  sure(write_gguf(out, metadata, tensors));
  const uint64_t size = out.bytes.size();
  out.bytes.resize(out.bytes.find_last_not_of('\0') + 1);
  return {std::move(name), std::move(out.bytes), size};
}

Files in_two_parts(const GgufFile& whole) {
  Files parts;
  const std::span tensors(whole.tensors);
  for (const uint32_t part : {0, 1}) {
    Metadata keys = part == 0 ? whole.metadata : Metadata();
    keys.set("split.no", Value::of(part));
    keys.set("split.count", Value::of(2U));
    keys.set("split.tensors.count", Value::of(static_cast<uint32_t>(tensors.size())));
    parts.push_back(written_gguf("m-0000" + std::to_string(part + 1) + "-of-00002.gguf", keys,
                                 part == 0 ? tensors.first(4) : tensors.subspan(4)));
  }
  return parts;
}

void add_synthetic(Seeds& seeds, const std::string& scratch, const VirtualFile& text) {
  const Vocabulary vocabulary = synthetic_vocabulary(288);
  for (const char* architecture : {"llama", "qwen3", "qwen3moe"}) {
    NamedShape named{"", architecture, {32, 32, 1, 2, 1, 16, 288, 64, 1e-5F}};
    if (named.architecture == "qwen3moe") named.keys.experts = {3, 2};
    const Model model = synthetic_model(named, 1);
    Findings ignored;
    Conversion conversion{.type = &tensor_type(TypeId::q4_0), .path = join_path(scratch, "m.gguf")};
    sure(convert_to_gguf(model, sure(describe_for_gguf(model, &vocabulary, ignored)), conversion,
                         ignore_progress, ignored));
    seeds.insert({"gguf", {gguf_header(conversion.path)}});
    // With its weights, since a file of zeros is not repaired.
    for (const char* target : {"gguf", "run"})
      seeds.insert({target, {whole_file(conversion.path)}});

    conversion.path = join_path(scratch, "m.m");
    sure(convert_to_dllama(model, &vocabulary, conversion, ignore_progress, ignored));
    for (const char* target : {"dllama_model", "run"})
      seeds.insert({target, {header_of(conversion.path, 200)}});
  }
  seeds.insert({"dllama_tokenizer", {whole_file(join_path(scratch, "m.t")), text}});
}

// With weights and a tokenizer, so that `convert` and `repair` get to write them.
void add_newer_families(Seeds& seeds, const std::string& scratch) {
  for (const Model& model : newer_family_models(288)) {
    const std::string stem = join_path(scratch, "newer");
    const Served served = sure(write_seeded(model, stem, true, tensor_type(TypeId::q8_0)));
    seeds.insert({"gguf", {whole_file(served.path)}});
  }
}

void add_ollama_dialects(Seeds& seeds, const std::string& folder) {
  using Renamings = std::vector<std::pair<std::string, std::string>>;
  const std::pair<const char*, Renamings> dialects[] = {
      {"gpt-oss-q8_0.gguf",
       {{"gpt-oss", "gptoss"}, {"attn_output", "attn_out"}, {"sinks.weight", "sinks"}}},
      {"deepseek2-v3-q8_0.gguf", {{"deepseek2", "glm4moelite"}, {"_length_mla", "_length"}}},
      {"lfm2-q8_0.gguf", {{"token_embd_norm", "output_norm"}}},
      {"mistral3-q8_0.gguf", {{"attention.temperature_scale", "rope.scaling_beta"}}},
      {"gemma4-moe-q8_0.gguf", {{"ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale"}}},
      {"nemotron_h_moe-f16.gguf", {{"_h_moe", "_h_omni"}, {"latent_down", "latent_in"}}}};
  for (const auto& [name, renamings] : dialects) {
    const auto renamed = [&renamings](std::string text) {
      for (const auto& [from, to] : renamings) {
        if (const size_t at = text.find(from); at != std::string::npos)
          text.replace(at, from.size(), to);
      }
      return text;
    };
    GgufFile file = sure(read_gguf(sure(open_file(join_path(folder, name)))));
    Metadata keys;
    for (const auto& [key, value] : file.metadata.entries()) {
      keys.set(renamed(key),
               key == gguf_architecture_key ? Value::of(renamed(value.strings[0])) : value);
    }
    for (StoredTensor& tensor : file.tensors) tensor.name = renamed(tensor.name);
    seeds.insert({"gguf", {written_gguf("ollama.gguf", keys, file.tensors)}});
  }
}

void add_models(Seeds& seeds, const std::string& folder) {
  for (const std::string& name : list_directory(folder)) {
    const std::string path = join_path(folder, name);
    Files files;
    if (!is_directory(path)) {
      files = {gguf_header(path)};
      if (!name.starts_with("type-"))
        seeds.insert({"shards", in_two_parts(sure(read_gguf(sure(open_file(path)))))});
    }
    for (const std::string& part :
         is_directory(path) ? list_directory(path) : std::vector<std::string>()) {
      files.push_back(whole_file(join_path(path, part)));
      if (!part.ends_with(".safetensors")) continue;
      const auto tensors = sure(read_safetensors(source_of(files.back()))).tensors;
      uint64_t end =
          std::ranges::min(tensors, {}, [](auto& t) { return t.bytes.begin; }).bytes.begin;
      for (const StoredTensor& tensor : tensors) {
        if (keeps_its_data(tensor)) end = std::max(end, tensor.bytes.end);
      }
      files.back() = header_of(join_path(path, part), end);
    }
    seeds.insert({is_directory(path) ? "hugging_face" : "gguf", files});
    seeds.insert({"run", files});
  }
}

void add_tokenizers(Seeds& seeds, const std::string& folder, const VirtualFile& text) {
  for (const std::string& name : list_directory(folder)) {
    const std::string path = join_path(folder, name);
    if (!is_directory(path)) continue;
    Files files;
    for (const std::string& part : list_directory(path))
      files.push_back(whole_file(join_path(path, part)));
    files.push_back(text);
    seeds.insert({"tokenizer", files});
    if (name != "llama3" && name != "spm_llama2" && name != "spm_gemma4") continue;
    Findings ignored;
    const Vocabulary vocabulary = sure(sure(open_model(path))->vocabulary(ignored));
    Metadata keys;
    sure(vocabulary_to_gguf(vocabulary, vocabulary.tokens.size(), keys, ignored));
    seeds.insert({"tokenizer", {written_gguf("words.gguf", keys, {}), text}});
    seeds.insert(
        {"dllama_tokenizer",
         {{"words.t", sure(vocabulary_to_dllama(vocabulary, vocabulary.tokens.size(), ignored))},
          text}});
  }
}

void add_templates(Seeds& seeds, const std::string& language_cases) {
  const VirtualFile talk{"messages", R"({"messages": [{"role": "system", "content": " Be brief. "},
      {"role": "user", "content": "Où?"}, {"role": "assistant", "content": "<think>a</think>Here."},
      {"role": "user", "content": "Why?"}], "tools": [{"name": "f", "arguments": {"x": 1.5}}],
      "add_generation_prompt": true, "enable_thinking": false})"};
  for (const BuiltInChatTemplate& built_in : built_in_chat_templates()) {
    seeds.insert({"chat_template", {{"template", std::string(built_in.source)}, talk}});
  }
  const Json cases = sure(read_json(*sure(open_file(language_cases))));
  for (const Json& each : cases["cases"].items()) {
    if (const auto source = each["source"].text())
      seeds.insert({"chat_template", {{"template", std::string(*source)}, talk}});
  }
}

}  // namespace

Seeds starting_inputs(const std::string& scratch) {
  const std::string fixtures = PLUMB_FIXTURES;
  const VirtualFile text{"text", "It's 12345  naïve 你好 \xF0\x9F\x99\x82\r\n\t<s> <|im_end|>\xFF"};
  Seeds seeds;
  add_synthetic(seeds, scratch, text);
  add_models(seeds, fixtures + "/models");
  add_newer_families(seeds, scratch);
  add_ollama_dialects(seeds, fixtures + "/models");
  add_tokenizers(seeds, fixtures + "/tokenizers", text);
  add_templates(seeds, fixtures + "/chat/language.cases.json");
  seeds.insert({"integers", {{"ids", "[1, 49151,\r\n-7\t9223372036854775807]"}}});
  for (const char* log :
       {"$ dllama --model ~/a.m --workers a:1 b:2\r\nPred 25 ms Sync 520 ms\n\x1b[31mKilled\x1b[0m",
        R"(level=ERROR msg="tensor \"a\" has offset 17, expected 18\u000a" model="C:\\a.gguf")",
        "found 2 CUDA devices\nloading model 'a b.gguf'\n>>> hi\n############ <unk><unk>",
        "-m a.gguf --mmproj b.gguf -c 8\nclip_ctx: CPU\nload_hparams: n_embd: 8"}) {
    seeds.insert({"logs", {{"log", log}}});
  }
  seeds.insert({"golden", {whole_file(fixtures + "/goldens/type-q4_1.golden")}});
  for (const TensorType& type : tensor_types()) {
    if (!type.runnable()) continue;
    std::string bytes(2 * type.bytes_for(256), '\0');
    for (size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<char>(random_bits(type.id, i) & 0xBF);
    seeds.insert({"blocks", {{std::string(type.name), bytes}}});
  }
  add_odd_seeds(seeds);
  add_message_seeds(seeds);
  add_result_seeds(seeds);
  add_reply_seeds(seeds);
  add_request_seeds(seeds);
  add_tool_call_seeds(seeds);
  add_trace_seeds(seeds);
  add_audio_seeds(seeds, fixtures + "/audio");
  add_image_seeds(seeds, fixtures + "/images");
  return seeds;
}

}  // namespace plumb::fuzz
