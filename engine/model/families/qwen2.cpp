// Qwen2 and Qwen2.5.
#include "model/architecture.h"

namespace plumb {

Family qwen2_family() {
  return {{.name = "qwen2",
           .model_types = {{"qwen2", R"({
             "max_position_embeddings": 32768, "use_sliding_window": false, "sliding_window": 4096,
             "max_window_layers": 28, "layer_types": null})"}},
           .attention = {.requires_biases = true}}};
}

}  // namespace plumb
