#include "diagnose/upstream.h"

#include <string>

namespace plumb {
namespace {

constexpr std::string_view upstream_architectures =
    "afmoe apertus arcee arctic arwkv7 baichuan bailingmoe bailingmoe2 bailingmoe3 bert bitnet "
    "bloom chameleon chatglm clip codeshell cogvlm cohere2 cohere2moe command-r dbrx deci "
    "deepseek deepseek2 deepseek2-ocr deepseek32 deepseek4 dflash dots1 dream eagle3 ernie4_5 "
    "ernie4_5-moe eurobert exaone exaone-moe exaone4 falcon falcon-h1 gemma gemma-embedding "
    "gemma2 gemma3 gemma3n gemma4 gemma4-assistant glm-dsa glm4 glm4moe gpt-oss gpt2 gptj "
    "gptneox granite granitehybrid granitemoe graniteswitch grok grovemoe hunyuan-dense "
    "hunyuan-moe hunyuan_vl hy_v3 internlm2 jais jais2 jamba jina-bert-v2 jina-bert-v3 kimi-k3 "
    "kimi-linear laguna lfm2 lfm2moe llada llada-moe llama llama-embed llama4 maincoder mamba "
    "mamba2 mellum mimo2 minicpm minicpm3 minimax-01 minimax-m2 minimax-m3 mistral3 mistral4 "
    "modern-bert mpt muse-glimmer nanbeige nemotron nemotron_h nemotron_h_moe neo-bert "
    "nomic-bert nomic-bert-moe olmo olmo2 olmoe openelm orion paddleocr pangu-embedded phi2 "
    "phi3 phimoe plamo plamo2 plamo3 plm pockettts qwen qwen2 qwen2moe qwen2vl qwen3 qwen35 "
    "qwen35moe qwen3moe qwen3next qwen3tts qwen3vl qwen3vlmoe refact rnd1 rwkv6 rwkv6qwen2 "
    "rwkv7 seed_oss smallthinker smollm3 stablelm starcoder starcoder2 step35 t5 t5encoder "
    "talkie wavtokenizer-dec xverse ";

constexpr std::string_view upstream_pre_tokenizers =
    "a.x-4.0 afmoe bailingmoe bailingmoe2 bloom chameleon chatglm-bpe codeshell cohere2moe "
    "command-r dbrx deepseek-coder deepseek-llm deepseek-r1-qwen deepseek-v3 default exaone "
    "exaone-moe exaone4 f2llmv2 falcon falcon-h1 falcon3 gemma4 gigachat glm4 gpt-2 gpt-4o "
    "gpt3-finnish granite-docling granite-embed-multi-311m granite-embed-multi-97m grok-2 "
    "hunyuan hunyuan-dense jais jais-2 jina-de jina-es jina-v1-en jina-v2-code jina-v2-de "
    "jina-v2-es jina-v5-nano joyai-llm kanana2 kimi-k2 kormo laguna lfm2 llada-moe llama-bpe "
    "llama-v3 llama3 llama4 megrez mellum mellum2 midm-2.0 minerva-7b minicpm5 minimax-m2 "
    "modern-bert mpt olmo phi-2 pixtral poro-chat qwen2 qwen35 refact roberta-bpe sarvam-moe "
    "seed-coder smaug-bpe smollm solar-open stablelm2 starcoder superbpe talkie tekken tiny_aya "
    "trillion viking whitespace youtu ";

constexpr std::string_view upstream_tokenizer_models =
    "none no_vocab llama gpt2 bert t5 rwkv plamo2 gemma4 hybriddna whitespace ";

constexpr std::string_view transformers_model_types =
#include "diagnose/transformers_model_types.inc"
    ;

template <class Same>
bool any_word(std::string_view words, const Same& same) {
  for (size_t end = 0; (end = words.find(' ')) != std::string_view::npos;
       words.remove_prefix(end + 1)) {
    if (same(words.substr(0, end))) return true;
  }
  return false;
}

bool has_word(std::string_view words, std::string_view name) {
  return any_word(words, [&](std::string_view word) { return word == name; });
}

std::string without_joints(std::string_view name) {
  std::string plain(name.ends_with("_text") ? name.substr(0, name.size() - 5) : name);
  std::erase_if(plain, [](char c) { return c == '_' || c == '-'; });
  return plain;
}

}  // namespace

bool upstream_knows_architecture(std::string_view name) {
  return has_word(upstream_architectures, name);
}
bool upstream_knows_pre_tokenizer(std::string_view name) {
  return has_word(upstream_pre_tokenizers, name);
}
bool upstream_knows_tokenizer_model(std::string_view name) {
  return has_word(upstream_tokenizer_models, name);
}

bool transformers_knows_model_type(std::string_view name) {
  return has_word(transformers_model_types, name);
}

bool upstream_knows_model_type(std::string_view name) {
  const std::string plain = without_joints(name);
  // These are those that llama.cpp's converter renames.
  constexpr std::string_view renamed =
      "cohere deepseekv2 deepseekv3 gptbigcode phi xlmroberta roberta distilbert qwen25vl "
      "qwen25omni ";
  return has_word(renamed, plain) || any_word(upstream_architectures, [&](std::string_view word) {
           return without_joints(word) == plain;
         });
}

}  // namespace plumb
