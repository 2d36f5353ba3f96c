#pragma once

#include "diagnose/specimen.h"

// LoRA adapters, in GGUF or as PEFT saves them.
namespace plumb {

bool has_only_lora_tensors(const Specimen& specimen);

Findings check_adapter(const Specimen& adapter);
Findings check_adapter_pair(const Specimen& base, const Specimen& adapter);

}  // namespace plumb
