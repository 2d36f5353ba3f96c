#pragma once

#include "diagnose/inspected_model.h"

// LoRA adapters, in GGUF or as PEFT saves them.
namespace plumb {

bool has_only_lora_tensors(const InspectedModel& inspected);

Findings check_adapter(const InspectedModel& adapter);
Findings check_adapter_pair(const InspectedModel& base, const InspectedModel& adapter);

}  // namespace plumb
