// Written by fixtures/make_upstream_names.py: the names that llama.cpp knew on this
// date, each followed by a space.
constexpr std::string_view upstream_names_date = "2026-11-23";

constexpr std::string_view upstream_architectures =
    "afmoe apertus arcee arctic arwkv7 baichuan bailingmoe bailingmoe2 bailingmoe3 beam bert "
    "bitnet bloom chameleon chatglm clef clip clover_moe codeshell cogvlm cohere2 cohere2moe "
    "command-r dbrx deci deepseek deepseek2 deepseek2-ocr deepseek32 deepseek4 deepseek41 dflash "
    "domynedge dots1 dots3note dream eagle3 ernie4_5 ernie4_5-moe eurobert exaone exaone-moe "
    "exaone4 falcon falcon-h1 flint gemma gemma-embedding gemma-embedding2 gemma2 gemma3 gemma3n "
    "gemma4 gemma4-assistant glm-dsa glm4 glm4moe glm5-next gpt-oss gpt2 gptj gptneox granite "
    "granite_swa granitehybrid granitemoe graniteswitch grok grovemoe hrm_text hunyuan-dense "
    "hunyuan-moe hunyuan_vl hy_v3 hy_v4 inkling2 inkling2_loop internlm2 jais jais2 jamba "
    "jina-bert-v2 jina-bert-v3 k2-horizon kimi-k3 kimi-k31 kimi-linear kokoro kolibri1 laguna "
    "lfm2 lfm2moe lfm3 limite llada llada-moe llama llama-embed llama4 maincoder maion-coder "
    "mamba mamba2 maple mellum metis16 mimo2 minicpm minicpm3 minimax-01 minimax-m2 minimax-m3 "
    "mistral-large4 mistral3 mistral4 modern-bert moshi mpt muse-glimmer muse-spark nanbeige "
    "nemotron nemotron_h nemotron_h_moe neo-bert nomic-bert nomic-bert-moe olmo olmo2 olmoe "
    "openelm orion paddleocr pangu-embedded phi2 phi3 phimoe plamo plamo2 plamo3 plm pockettts "
    "qwen qwen2 qwen2moe qwen2vl qwen3 qwen35 qwen35moe qwen3moe qwen3next qwen3tts qwen3vl "
    "qwen3vlmoe qwen4exp refact ricursive rnd1 rwkv6 rwkv6qwen2 rwkv7 seed_oss sensenova_u1 "
    "smallthinker smollm3 spark2_5 stablelm starcoder starcoder2 step35 t5 t5encoder talkie "
    "tiny-voca vllm-decision2 wavtokenizer-dec xing4_0 xverse zaya1 zonos3 ";

constexpr std::string_view upstream_pre_tokenizers =
    "a.x-4.0 afmoe bailingmoe bailingmoe2 bloom chameleon chatglm-bpe codeshell cohere2moe "
    "command-r dbrx deepseek-coder deepseek-llm deepseek-r1-qwen deepseek-v3 default domyn-edge "
    "domyn-small exaone exaone-moe exaone4 f2llmv2 falcon falcon-h1 falcon3 flint gemma4 gigachat "
    "glm4 glm5 gpt-2 gpt-4o gpt3-finnish granite-docling granite-embed-multi-311m "
    "granite-embed-multi-97m grok-2 hunyuan hunyuan-dense hy_v4 inkling2 jais jais-2 jina-de "
    "jina-es jina-v1-en jina-v2-code jina-v2-de jina-v2-es jina-v5-nano joyai-llm k2-horizon "
    "kanana2 kimi-k2 kormo laguna lfm2 llada-moe llama-bpe llama-v3 llama3 llama4 megrez mellum "
    "mellum2 midm-2.0 minerva-7b minicpm5 minimax-m2 mmbert modern-bert mpt nemotron-3.5-embed "
    "olmo phi-2 pixtral poro-chat qwen2 qwen35 refact roberta-bpe sarvam-moe seed-coder smaug-bpe "
    "smollm solar-open soprano spark2_5 stablelm2 starcoder superbpe talkie tekken tekken-num3 "
    "tiny_aya trillion ufakzeka viking whitespace youtu zonos3 ";

constexpr std::string_view upstream_tokenizer_models =
    "bert gemma4 gpt2 hybriddna llama no_vocab none plamo2 plamo3 rwkv t5 test whitespace ";
