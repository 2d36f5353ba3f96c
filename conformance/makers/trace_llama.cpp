// Writes llama.cpp's activations as a trace for `plumb diff`. It needs nothing of Plumbline, so it
// can be copied into a fork:  c++ -std=c++20 trace_llama.cpp -lllama -lggml -lggml-base
#include <ggml-backend.h>
#include <llama.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr const char* usage =
    "usage: plumb-trace-llama MODEL --tokens 1,2,3 --out FILE [--gpu-layers N] [--threads N]\n"
    "       [--flash-attention on|off] [--cache-type f16|f32] [--rope-base X]\n";

// The recurrent layers of qwen35, qwen35moe and qwen3next.
struct DeltaNet {
  size_t key_heads = 0;  // 0 in other architectures.
  size_t value_heads = 0;
  size_t value_width = 0;
  bool tiled = false;  // Then the value heads are put back into the order of transformers.
};

struct Recorder {
  std::map<std::string, std::vector<float>> activations;
  size_t tokens = 0;
  bool interleaves = false;  // Then q and k are put back into the order of transformers.
  size_t head_size = 0;
  bool quantized = false;
  bool in_bf16 = false;
  std::map<std::string, std::string> ops = {{"attn_norm", "attention_norm"},
                                            {"Qcur", "q"},
                                            {"Kcur", "k"},
                                            {"Vcur", "v"},
                                            {"Qcur_normed", "q_norm"},
                                            {"Kcur_normed", "k_norm"},
                                            {"kqv_out", "attention"},
                                            {"ffn_inp", "attention_residual"},
                                            {"sa_out", "attention_residual"},
                                            {"ffn_norm", "ffn_norm"},
                                            {"ffn_swiglu", "ffn_hidden"},
                                            {"ffn_geglu", "ffn_hidden"},
                                            {"l_out", "ffn_residual"}};
  DeltaNet delta = {};
};

std::string key_of(const llama_model* model, const std::string& key) {
  char text[64] = "";
  llama_model_meta_val_str(model, key.c_str(), text, sizeof(text));
  return text;
}

// Their graphs have names of their own, some of which mean something else in other graphs.
void adapt_to_qwen35(const llama_model* model, Recorder& recorder) {
  const std::string name = key_of(model, "general.architecture");
  if (name != "qwen35" && name != "qwen35moe" && name != "qwen3next") return;
  const auto count = [&](const char* key) -> size_t {
    return std::strtoul(key_of(model, name + key).c_str(), nullptr, 10);
  };
  recorder.delta = {count(".ssm.group_count"), count(".ssm.time_step_rank"),
                    count(".ssm.inner_size"), name != "qwen3next"};
  recorder.ops.erase("kqv_out");                           // Before the gate.
  if (name != "qwen35") recorder.ops.erase("ffn_swiglu");  // Of the shared expert.
  recorder.ops.insert({{"Qcur_reshaped", "q"},
                       {"Qcur_view", "q"},
                       {"conv_output_silu", "delta_conv"},
                       {"attn_gated", "attention"},
                       {"final_output", "attention"},
                       {"attn_residual", "attention_residual"},
                       {"attn_post_norm", "ffn_norm"},
                       {"post_ffn", "ffn_residual"},
                       {"post_moe", "ffn_residual"}});
}

// Likewise for the other newer graphs. An empty op is of a node that is not what its name suggests.
void adapt_to_newer_graphs(const llama_model* model, Recorder& recorder) {
  using Ops = std::map<std::string, std::string>;
  const Ops lfm2 = {{"model.layers.{}.operator_norm", "attention_norm"},
                    {"model.layers.{}.self_attn.q_layernorm", "q_norm"},
                    {"model.layers.{}.self_attn.k_layernorm", "k_norm"}};
  const Ops nemotron = {{"l_out", ""}, {"nemotron_h_block_out", "ffn_residual"}};
  const std::map<std::string, Ops> graphs = {
      {"gemma4", {{"Qcur_pos", "q"}, {"Kcur_pos", "k"}, {"attn_out", "attention_residual"}}},
      {"gpt-oss", {{"attn_post_norm", "ffn_norm"}}},
      {"deepseek2", {{"Qcur", ""}, {"Kcur", ""}, {"Vcur", ""}}},
      {"glm4moe", {{"post_attn_norm", "ffn_norm"}}},
      {"lfm2", lfm2},
      {"lfm2moe", lfm2},
      {"nemotron_h", nemotron},
      {"nemotron_h_moe", nemotron},
      {"muse-glimmer",
       {{"Qcur_rope", "q"}, {"Kcur_rope", "k"}, {"kqv_out", ""}, {"attn_gated", "attention"}}}};
  const std::string name = key_of(model, "general.architecture");
  if (const auto own = graphs.find(name); own != graphs.end()) {
    for (const auto& [node, op] : own->second) recorder.ops[node] = op;
    std::erase_if(recorder.ops, [](const auto& each) { return each.second.empty(); });
  }
  // The converter interleaves q and k even if no layer has rope, whose node would give this size.
  recorder.interleaves |= name.starts_with("nemotron_h");
  recorder.head_size =
      std::strtoul(key_of(model, name + ".attention.key_length").c_str(), nullptr, 10);
  const size_t heads =
      std::strtoul(key_of(model, name + ".attention.head_count").c_str(), nullptr, 10);
  if (recorder.head_size == 0 && heads != 0) recorder.head_size = llama_model_n_embd(model) / heads;
}

// A name stands for several nodes in turn, and the last of a kind wins.
std::string trace_name(const ggml_tensor* node, const Recorder& recorder) {
  const std::string name = node->name;
  if (name == "result_norm") return "output_norm";
  if (name == "result_output") return "logits";
  for (const char* embedding :
       {"embd", "inp_embd", "inp_scaled", "embd_norm", "model.input_embed", "model.embed_tokens"}) {
    if (name == embedding) return "embedding";
  }
  const size_t dash = name.rfind('-');
  if (dash == std::string::npos ||
      name.find_first_not_of("0123456789", dash + 1) != std::string::npos)
    return "";
  const auto op = recorder.ops.find(name.substr(0, dash));
  if (op == recorder.ops.end() || node->op == GGML_OP_SCALE) return "";
  return "layers." + name.substr(dash + 1) + "." + op->second +
         (node->op == GGML_OP_ROPE ? "_rope" : "");
}

// The value heads end each row. They are stored as the first of each key head, then the second.
void undo_tiling(std::vector<float>& values, size_t tokens, const DeltaNet& delta) {
  const std::vector<float> stored = values;
  const size_t width = values.size() / tokens;
  const size_t size = delta.value_width / delta.value_heads;
  const size_t per_key = delta.value_heads / delta.key_heads;
  for (size_t first = width - delta.value_width; first < values.size(); first += width) {
    for (size_t head = 0; head < delta.value_heads; ++head) {
      const size_t place = head % per_key * delta.key_heads + head / per_key;
      std::copy_n(&stored[first + place * size], size, &values[first + head * size]);
    }
  }
}

std::vector<float> values_of(const ggml_tensor* node) {
  std::vector<char> bytes(ggml_nbytes(node));
  ggml_backend_tensor_get(node, bytes.data(), 0, bytes.size());
  std::vector<float> values(ggml_nelements(node));
  float* to = values.data();
  for (int64_t plane = 0; plane < node->ne[2]; ++plane) {
    for (int64_t row = 0; row < node->ne[1]; ++row, to += node->ne[0]) {
      std::memcpy(to, &bytes[plane * node->nb[2] + row * node->nb[1]], node->ne[0] * sizeof(float));
    }
  }
  return values;
}

bool record(ggml_tensor* node, bool asking, void* erased) {
  Recorder& recorder = *static_cast<Recorder*>(erased);
  if (node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID) {
    recorder.quantized |= ggml_is_quantized(node->src[0]->type);
    recorder.in_bf16 |= node->src[0]->type == GGML_TYPE_BF16;
  }
  const std::string name = trace_name(node, recorder);
  const bool wanted = !name.empty() && node->type == GGML_TYPE_F32 &&
                      node->nb[0] == sizeof(float) && node->ne[3] == 1;
  if (asking) return wanted;
  if (wanted) recorder.activations[name] = values_of(node);
  const std::string own_name = node->name;
  if (wanted && recorder.delta.tiled &&
      (name.ends_with("delta_conv") || own_name.starts_with("final_output")))
    undo_tiling(recorder.activations[name], recorder.tokens, recorder.delta);
  if (node->op == GGML_OP_ROPE) recorder.head_size = node->ne[0];
  return true;
}

void undo_interleaving(std::vector<float>& values, size_t head_size) {
  const std::vector<float> stored = values;
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t within = i % head_size;
    values[i - within + within / 2 + within % 2 * (head_size / 2)] = stored[i];
  }
}

bool write_trace(const std::string& path, const std::vector<llama_token>& tokens,
                 Recorder& recorder) {
  const std::string arithmetic =
      std::string(recorder.in_bf16 ? "bf16" : "f16") + (recorder.quantized ? "+8-bit" : "");
  std::ostringstream header;
  size_t end = 4 * tokens.size();
  header
      << R"({"__metadata__":{"format":"plumbline-trace","version":"1","maker":"llama.cpp","arithmetic":")"
      << arithmetic << R"("},"tokens":{"dtype":"I32","shape":[)" << tokens.size()
      << R"(],"data_offsets":[0,)" << end << "]}";
  for (auto& [name, values] : recorder.activations) {
    const char op = name[name.rfind('.') + 1];
    if (recorder.interleaves && recorder.head_size != 0 && (op == 'q' || op == 'k'))
      undo_interleaving(values, recorder.head_size);
    header << ",\"" << name << R"(":{"dtype":"F32","shape":[)" << tokens.size() << ','
           << values.size() / tokens.size() << R"(],"data_offsets":[)" << end << ','
           << end + 4 * values.size() << "]}";
    end += 4 * values.size();
  }
  std::string text = header.str() + "}";
  const uint64_t size = (text.size() + 7) / 8 * 8;
  text.resize(size, ' ');
  const std::string partial = path + ".partial";
  std::ofstream file(partial, std::ios::binary);
  const auto put = [&](const void* bytes, size_t count) {
    file.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(count));
  };
  put(&size, sizeof(size));
  put(text.data(), size);
  put(tokens.data(), 4 * tokens.size());
  for (const auto& [name, values] : recorder.activations) put(values.data(), 4 * values.size());
  file.close();
  return file.good() && std::rename(partial.c_str(), path.c_str()) == 0;
}

int fail(const char* message, int status = 1) {
  std::fputs(message, stderr);
  return status;
}

}  // namespace

int main(int count, char** words) {
  std::map<std::string, std::string> flags = {{"--tokens", ""},
                                              {"--out", ""},
                                              {"--gpu-layers", "0"},
                                              {"--threads", "2"},
                                              {"--flash-attention", "off"},
                                              {"--cache-type", "f16"},
                                              {"--rope-base", "0"}};
  const size_t known_flags = flags.size();
  for (int i = 2; i + 1 < count; i += 2) flags[words[i]] = words[i + 1];
  const auto number = [&](const char* flag) { return std::strtof(flags[flag].c_str(), nullptr); };
  std::vector<llama_token> tokens;
  std::istringstream list(flags["--tokens"]);
  for (llama_token id = 0; list >> id; list.ignore()) tokens.push_back(id);
  if (count % 2 != 0 || flags.size() != known_flags || tokens.empty() || flags["--out"].empty())
    return fail(usage, 2);

  llama_backend_init();
  ggml_backend_load_all();
  llama_model_params model_settings = llama_model_default_params();
  model_settings.n_gpu_layers = static_cast<int>(number("--gpu-layers"));
  llama_model* model = llama_model_load_from_file(words[1], model_settings);
  if (model == nullptr) return fail("llama.cpp cannot load the model\n");

  Recorder recorder{.tokens = tokens.size(),
                    .interleaves = llama_model_rope_type(model) == LLAMA_ROPE_TYPE_NORM};
  adapt_to_qwen35(model, recorder);
  adapt_to_newer_graphs(model, recorder);
  llama_context_params settings = llama_context_default_params();
  settings.n_ctx = settings.n_batch = settings.n_ubatch = static_cast<uint32_t>(tokens.size());
  settings.n_threads = settings.n_threads_batch = static_cast<int>(number("--threads"));
  settings.flash_attn_type = flags["--flash-attention"] == "on" ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                                                : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  settings.type_k = settings.type_v =
      flags["--cache-type"] == "f32" ? GGML_TYPE_F32 : GGML_TYPE_F16;
  settings.rope_freq_base = number("--rope-base");
  settings.cb_eval = record;
  settings.cb_eval_user_data = &recorder;
  llama_context* context = llama_init_from_model(model, settings);
  if (context == nullptr) return fail("llama.cpp cannot make a context\n");

  llama_batch batch = llama_batch_get_one(tokens.data(), static_cast<int32_t>(tokens.size()));
  std::vector<int8_t> all_logits(tokens.size(), 1);
  batch.logits = all_logits.data();
  const bool ran = llama_decode(context, batch) == 0;
  llama_free(context);
  llama_model_free(model);
  if (!ran) return fail("llama.cpp cannot run these tokens\n");
  return write_trace(flags["--out"], tokens, recorder) ? 0 : fail("the trace cannot be written\n");
}
